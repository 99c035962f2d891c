// Makes a test of each program that a Makefile or a script starts. `runners/programs.py` reads what it records.
//
// Such a program still has its runner's log folder. It makes a folder of its own, which its children then inherit, and
// says on the runner's console when it starts and ends. Outside a runner, it does nothing.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

enum { kCommandLimit = 1 << 14, kGateTries = 120000, kGateNanoseconds = 500000 };

WEAK void __sanitizer_set_death_callback(void (*callback)(void));

static char variable[PATH_MAX + 16] = "SANRIG_LOGS=", console[64];
static char* const folder = variable + sizeof "SANRIG_LOGS";
static pid_t test;
static int keeps_going;

// All by system call: the project may have its own open and write.
static long open_file(const char* path, int flags) {
  return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

static void write_and_close(long file, const char* text, size_t size) {
  if (file < 0) return;
  syscall(SYS_write, file, text, size);
  syscall(SYS_close, file);
}

static long open_record(const char* name, int flags) {
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return open_file(path, flags);
}

static int announce(const char* event) {
  char line[NAME_MAX + 64];
  int size = snprintf(line, sizeof line, "\x1esanrig-%s %s %d\n", event, strrchr(folder, '/') + 1, (int)test);
  long file = open_file(console, O_WRONLY);
  write_and_close(file, line, (size_t)size);
  return file >= 0;
}

static size_t add_link(char* record, size_t size, const char* link) {
  long length = syscall(SYS_readlinkat, AT_FDCWD, link, record + size, PATH_MAX - 1);
  size += length > 0 ? (size_t)length : 0;
  record[size] = 0;
  return size + 1;
}

// The ancestor that Make started for one line of a recipe. 0 if there is none.
static int find_step(void) {
  for (int pid = getpid(), parent = getppid(); parent > 1;) {
    char path[32], status[128] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", parent);
    long file = open_file(path, O_RDONLY);
    syscall(SYS_read, file, status, sizeof status - 1);
    syscall(SYS_close, file);
    const char* name_end = strrchr(status, ')');  // PID (NAME) STATE PARENT
    if (!name_end || parent == getsid(0)) return 0;
    if (strstr(status, "(make)") || strstr(status, "(gmake)")) return pid;
    pid = parent;
    parent = atoi(name_end + 4);
  }
  return 0;
}

// Its folder, program, stdout, stderr, step, Make's targets and argv, each ended by a NUL.
static void record_start(void) {
  static const char* const links[] = {"/proc/self/cwd", "/proc/self/exe", "/proc/self/fd/1", "/proc/self/fd/2"};
  char record[4 * PATH_MAX + 2 * kCommandLimit + 16];
  const char* targets = getenv("SANRIG_TARGETS");
  size_t size = 0;
  for (size_t i = 0; i < 4; i++) size = add_link(record, size, links[i]);
  size += (size_t)sprintf(record + size, "%d%c%.*s", find_step(), 0, (int)kCommandLimit, targets ? targets : "") + 1;
  long file = open_file("/proc/self/cmdline", O_RDONLY), length = syscall(SYS_read, file, record + size, kCommandLimit);
  syscall(SYS_close, file);
  write_and_close(open_record("program", O_WRONLY | O_CREAT), record, size + (length > 0 ? (size_t)length : 0));
}

// Only for `sanrig debug`, which names a private folder: the variables may hold secrets.
static void record_environment(void) {
  const char* place = getenv("SANRIG_ENVIRONMENTS");
  if (!place) return;
  char buffer[PATH_MAX];
  snprintf(buffer, sizeof buffer, "%s/%d", place, (int)getpid());
  long file = open_file(buffer, O_WRONLY | O_CREAT | O_TRUNC);
  for (char** entry = environ; *entry; entry++) syscall(SYS_write, file, *entry, strlen(*entry) + 1);
  syscall(SYS_close, file);
}

static void record_end(const char* text) {
  write_and_close(open_record("ending", O_WRONLY | O_CREAT | O_TRUNC), text, strlen(text));
  announce("end");
}

// `accounting.c` calls this too, for _exit.
void sanrig_record_exit(int status) {
  char text[16];
  snprintf(text, sizeof text, "%d", status & 0xff);
  if (test == getpid()) record_end(text);
}

static void at_exit(int status, void* unused) {
  if (test == getpid()) fflush_unlocked(stdout);  // so that its output comes before its end
  sanrig_record_exit(status);
}

// Without the sanitizer the program would most likely have passed, so its runner is told to go on.
void sanrig_record_death(void) {
  if (test != getpid()) return;
  record_end("died");
  if (keeps_going) syscall(SYS_exit_group, 0);
}

// sanrig answers the announcement with a file.
static int is_selected(void) {
  static const struct timespec pause = {0, kGateNanoseconds};
  for (int i = 0; i < kGateTries; i++) {
    char answer = 0;
    long file = open_record("selected", O_RDONLY);
    syscall(SYS_read, file, &answer, 1);
    syscall(SYS_close, file);
    if (answer) return answer == '1';
    nanosleep(&pause, NULL);
  }
  return 1;
}

static int make_folder(const char* runner) {
  for (int number = 0;; number++) {  // a pid may come twice
    snprintf(folder, PATH_MAX, "%s.p%d-%d", runner, (int)getpid(), number);
    if (!syscall(SYS_mkdirat, AT_FDCWD, folder, 0777)) return 1;
    if (errno != EEXIST) return 0;
  }
}

static void become_test(const char* runner, const char* logs) {
  if (getenv("SANRIG_CONSOLE")) snprintf(console, sizeof console, "%s", getenv("SANRIG_CONSOLE"));
  int length = snprintf(folder, PATH_MAX, "%s.p%d-", runner, (int)getpid());
  if (!strncmp(logs, folder, (size_t)length)) {  // a test that has become this program, by exec
    snprintf(folder, PATH_MAX, "%s", logs);
    test = getpid();
  } else if (!strcmp(logs, runner) && make_folder(runner)) {
    test = getpid();
    putenv(variable);
    record_start();
    if (announce("start") && getenv("SANRIG_SELECTS") && !is_selected()) syscall(SYS_exit_group, 0);
  } else {
    return;
  }
  keeps_going = getenv("SANRIG_KEEP_GOING") != NULL;
  on_exit(at_exit, NULL);
  if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(sanrig_record_death);
}

// Before the other files' constructors, which read SANRIG_LOGS.
__attribute__((constructor(100))) static void start(void) {
  const char *runner = getenv("SANRIG_RUNNER"), *logs = getenv("SANRIG_LOGS");
  if (!runner || !runner[0]) return;
  become_test(runner, logs ? logs : runner);  // a build gives no other process a log folder
  record_environment();
  errno = 0;  // as C promises at the start of main
}
