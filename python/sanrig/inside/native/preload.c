// Preloaded into a native test program, after the sanitizer's runtime. It does nothing until a variable asks:
//   SANRIG_KEEP_LOADED   dlclose does nothing, so that a report at exit can still name the library's frames
//   SANRIG_FORK_SERVER   take over at main, and fork for each test; core/process/forkserver.py describes the protocol
//   SANRIG_WATCH         compare the state of the process after each case; see state_watch.c
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "state_watch.h"

typedef int (*Main)(int, char**, char**);
typedef int (*StartMain)(Main, int, char**, void*, void*, void*, void*);

enum { kRequestLimit = 1 << 20, kArgumentLimit = 4096 };

__attribute__((weak)) void __sanitizer_set_report_path(const char* path);

static Main program_main;
static int server, descriptors_at_start;
static char* request;  // mapped, because LSan would scan a static buffer in every child
static char* arguments[kArgumentLimit];

int dlclose(void* library) {
  if (getenv("SANRIG_KEEP_LOADED")) return 0;
  return ((int (*)(void*))dlsym(RTLD_NEXT, "dlclose"))(library);
}

static int count_entries(const char* path) {
  int count = 0;
  DIR* folder = opendir(path);
  if (!folder) return -1;
  for (struct dirent* entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
  closedir(folder);
  return count;
}

// Threads and CUDA's state do not survive a fork, and children would share what a constructor has opened.
static int can_fork(void) {
  return count_entries("/proc/self/task") == 1 && count_entries("/proc/self/fd") == descriptors_at_start &&
         !dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
}

// Not _exit, which would check the server for leaks.
__attribute__((noreturn)) static void leave(void) {
  for (;;) syscall(SYS_exit_group, 0);
}

static void answer(int32_t number) {
  if (write(server, &number, sizeof number) != sizeof number) leave();
}

// Returns the request's length. Ends the server once sanrig has closed the socket.
static int32_t receive(int* output) {
  int32_t length = 0;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
  struct iovec part = {&length, sizeof length};
  struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  if (recvmsg(server, &message, MSG_WAITALL) != sizeof length || length > kRequestLimit) leave();
  if (CMSG_FIRSTHDR(&message)) memcpy(output, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof *output);
  if (recv(server, request, (size_t)length, MSG_WAITALL) != length) leave();
  return length;
}

static char* next(char* word) { return word + strlen(word) + 1; }

static int run_child(int argc, char** argv, char* end, int output) {
  setsid();
  close(server);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  close(output);
  char* word = next(request);
  if (__sanitizer_set_report_path) __sanitizer_set_report_path(word);
  for (word = next(word); strcmp(word, "--"); word = next(word)) putenv(word);
  memcpy(arguments, argv, (size_t)argc * sizeof *argv);
  for (word = next(word); word < end && argc < kArgumentLimit - 1; word = next(word)) arguments[argc++] = word;
  state_watch_start();
  return program_main(argc, arguments, environ);
}

static int serve(int argc, char** argv, char** unused) {
  request = mmap(NULL, kRequestLimit, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int is_safe = request != MAP_FAILED && argc < kArgumentLimit / 2 && can_fork();
  state_watch_prepare();
  fflush(NULL);
  answer(is_safe);
  while (is_safe) {
    int output = -1, status = 0;
    int32_t length = receive(&output);
    if (!strcmp(request, "reap")) {
      waitpid(atoi(next(request)), &status, 0);
      answer(status);
      continue;
    }
    pid_t child = fork();
    if (child == 0) return run_child(argc, argv, request + length, output);
    close(output);
    answer(child);
  }
  leave();
}

static int watch(int argc, char** argv, char** unused) {
  state_watch_start();
  return program_main(argc, argv, environ);
}

// The program's own children need neither this library nor the runtime before it.
static void stop_preloading(void) {
  const char* list = getenv("LD_PRELOAD");
  char* own = list ? strstr(list, "libsanrig-preload.so") : NULL;
  char* rest = own ? strchr(own, ':') : NULL;
  if (rest) {
    memmove((char*)list, rest + 1, strlen(rest));
  } else {
    unsetenv("LD_PRELOAD");
  }
}

int __libc_start_main(Main main, int argc, char** argv, void* init, void* fini, void* loader_fini, void* stack_end) {
  const char* descriptor = getenv("SANRIG_FORK_SERVER");
  program_main = main;
  if (descriptor) {
    server = atoi(descriptor);
    descriptors_at_start = count_entries("/proc/self/fd");
    unsetenv("SANRIG_FORK_SERVER");
    main = serve;
  } else if (getenv("SANRIG_WATCH")) {
    main = watch;
  }
  if (main != program_main) stop_preloading();
  StartMain start = (StartMain)dlsym(RTLD_NEXT, "__libc_start_main");
  return start(main, argc, argv, init, fini, loader_fini, stack_end);
}
