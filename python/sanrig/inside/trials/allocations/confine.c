// Keeps a forked trial from changing anything that the waiting test can see.
//
// It may compute, and read files at offsets of its own. Any other system call ends it before the call is made. If that
// came too early, sanrig tries the site again in a new process, without a fork.
#include <dirent.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "refusal.h"

#define COUNT(array) (sizeof array / sizeof *array)

enum { kMostShared = 200, kFilterLimit = 2048, kMemoryDevices = 1, kFaccessat2 = 439 };

// Includes the calls that LSan needs to stop and scan the process.
// clang-format off
static const int kHarmless[] = {
    SYS_brk, SYS_munmap, SYS_mprotect, SYS_mremap, SYS_madvise, SYS_mincore, SYS_futex, SYS_sched_yield,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_getpid, SYS_getppid, SYS_gettid,
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getrlimit, SYS_prlimit64, SYS_getrusage, SYS_times, SYS_time,
    SYS_gettimeofday, SYS_clock_gettime, SYS_clock_getres, SYS_timer_create, SYS_timer_settime, SYS_getrandom,
    SYS_uname, SYS_sysinfo, SYS_sched_getaffinity, SYS_stat, SYS_fstat, SYS_lstat, SYS_newfstatat, SYS_statx,
    SYS_access, SYS_faccessat, kFaccessat2, SYS_readlink, SYS_readlinkat, SYS_getcwd, SYS_pipe, SYS_pipe2, SYS_wait4,
    SYS_ptrace, SYS_prctl, SYS_arch_prctl, SYS_exit, SYS_exit_group,
};
// clang-format on
// Harmless on a descriptor that the test does not share.
static const int kOnDescriptor[] = {SYS_read,   SYS_readv, SYS_pread64,  SYS_write,
                                    SYS_writev, SYS_lseek, SYS_getdents, SYS_getdents64};

static int shared[kMostShared];
static size_t shared_count;
static struct sock_filter filter[kFilterLimit];
static unsigned short filter_length;

bool has_other_threads(void) {
  struct stat status;
  return syscall(SYS_stat, "/proc/self/task", &status) || status.st_nlink != 3;
}

static bool has_shared_memory(void) {
  const uint64_t wanted = 0x2072772d7320;  // " rw-s ", a mapping's permissions
  uint64_t last_six = 0;
  char text[4096];
  bool is_found = false;
  long file = syscall(SYS_open, "/proc/self/maps", O_RDONLY), size;
  while ((size = syscall(SYS_read, file, text, sizeof text)) > 0) {
    for (long i = 0; i < size; i++) {
      last_six = (last_six << 8 | (uint8_t)text[i]) & 0xffffffffffff;
      is_found |= last_six == wanted;
    }
  }
  syscall(SYS_close, file);
  return is_found || size < 0;
}

static bool replace_descriptor(int descriptor, const char* path, int flags) {
  long own = syscall(SYS_open, path, flags);
  if (own < 0) return false;
  syscall(SYS_lseek, own, syscall(SYS_lseek, descriptor, 0L, SEEK_CUR), SEEK_SET);
  syscall(SYS_dup2, own, descriptor);
  if (own != descriptor) syscall(SYS_close, own);
  return true;
}

static bool make_private(int descriptor) {
  struct stat status;
  if (syscall(SYS_fstat, descriptor, &status)) return false;
  if (S_ISCHR(status.st_mode)) return major(status.st_rdev) == kMemoryDevices;  // such as /dev/null and /dev/urandom
  bool is_read_only = (syscall(SYS_fcntl, descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY;
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  return is_read_only && (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) &&
         replace_descriptor(descriptor, path, O_RDONLY);
}

static bool sort_descriptors(void) {
  _Alignas(struct dirent64) char entries[4096];
  long folder = syscall(SYS_open, "/proc/self/fd", O_RDONLY | O_DIRECTORY), size;
  while ((size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
    for (char* place = entries; place < entries + size; place += ((struct dirent64*)place)->d_reclen) {
      const char* name = ((struct dirent64*)place)->d_name;
      int descriptor = atoi(name);
      bool is_ours = descriptor == folder || descriptor == trial_log || descriptor == 1 || descriptor == 2;
      if (name[0] == '.' || is_ours || make_private(descriptor)) continue;
      if (shared_count == kMostShared) return false;
      shared[shared_count++] = descriptor;
    }
  }
  syscall(SYS_close, folder);
  return size == 0;
}

static void add(unsigned short code, uint32_t value, uint8_t skip_if_true, uint8_t skip_if_false) {
  filter[filter_length++] = (struct sock_filter){code, skip_if_true, skip_if_false, value};
}

static void load_argument(int number) {
  add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 8 * number, 0, 0);
}

static void return_if_equal(uint32_t value, uint32_t verdict) {
  add(BPF_JMP | BPF_JEQ, value, 0, 1);
  add(BPF_RET, verdict, 0, 0);
}

static void allow_if(int call, int argument, uint32_t mask, uint32_t value) {
  add(BPF_JMP | BPF_JEQ, call, 0, 5);
  load_argument(argument);
  add(BPF_ALU | BPF_AND, mask, 0, 0);
  return_if_equal(value, SECCOMP_RET_ALLOW);
  add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
}

// Closing a shared descriptor succeeds but does nothing.
// Otherwise a new file could reuse its number and count as shared.
static void allow_close(void) {
  add(BPF_JMP | BPF_JEQ, SYS_close, 1, 0);
  add(BPF_JMP | BPF_JA, 2 * shared_count + 2, 0, 0);
  load_argument(0);
  for (size_t i = 0; i < shared_count; i++) return_if_equal(shared[i], SECCOMP_RET_ERRNO | 0);
  add(BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
}

static bool install_filter(void) {
  const uint32_t changes_file = O_ACCMODE | O_CREAT | O_TRUNC, self = (uint32_t)syscall(SYS_getpid);
  add(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
  for (size_t i = 0; i < COUNT(kHarmless); i++) return_if_equal(kHarmless[i], SECCOMP_RET_ALLOW);
  allow_close();
  allow_if(SYS_open, 1, changes_file, 0);
  allow_if(SYS_openat, 2, changes_file, 0);
  allow_if(SYS_mmap, 3, MAP_SHARED, 0);
  allow_if(SYS_ioctl, 1, ~0u, TCGETS);
  allow_if(SYS_fcntl, 1, ~0u, F_GETFD);
  allow_if(SYS_fcntl, 1, ~0u, F_SETFD);
  allow_if(SYS_fcntl, 1, ~0u, F_GETFL);
  allow_if(SYS_clone, 0, CLONE_UNTRACED, CLONE_UNTRACED);  // LSan's helper
  allow_if(SYS_kill, 0, ~0u, self);
  allow_if(SYS_tgkill, 0, ~0u, self);
  for (size_t i = 0; i < COUNT(kOnDescriptor); i++)
    add(BPF_JMP | BPF_JEQ, kOnDescriptor[i], COUNT(kOnDescriptor) - i, 0);
  add(BPF_RET, SECCOMP_RET_TRAP, 0, 0);
  load_argument(0);
  for (size_t i = 0; i < shared_count; i++) return_if_equal(shared[i], SECCOMP_RET_TRAP);
  add(BPF_RET, SECCOMP_RET_ALLOW, 0, 0);
  struct sock_fprog program = {filter_length, filter};
  if (syscall(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L)) return false;
  return !syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static void on_forbidden_call(int number) { end_trial("needs-process"); }

bool confine(void) {
  struct rlimit no_core = {0, 0};
  syscall(SYS_setrlimit, RLIMIT_CORE, &no_core);
  signal(SIGSYS, on_forbidden_call);
  if (has_shared_memory() || !sort_descriptors()) return false;
  return replace_descriptor(1, "/dev/null", O_WRONLY) && syscall(SYS_dup2, trial_log, 2) == 2 && install_filter();
}
