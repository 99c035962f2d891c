// Correct programs that ASan breaks. With a second argument, each has a real bug that its remedy must not hide.
#include <crypt.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static int has_bug;

NOINLINE static int overflow(void) {
  char* volatile block = calloc(1, 1);
  int value = block[has_bug];
  free(block);
  return value;
}

NOINLINE static void split(int n, char* a, char* b, char* c, char* d, char* e, char* f) {
  *a = *b = *c = *d = *e = *f = (char)(n < 0);
}

// A frame takes 48 bytes without ASan, and several times that with it.
NOINLINE static int descend(int levels) {
  char a, b, c, d, e, f;
  split(levels, &a, &b, &c, &d, &e, &f);
  return levels == 0 ? 0 : descend(levels < 0 ? levels : levels - 1) + a + b + c + d + e + f;
}

// Its frames are as large without ASan.
NOINLINE static int descend_too_far(int levels) {
  volatile char page[4096];
  page[levels % 4096] = 0;
  return levels == 0 ? 0 : descend_too_far(levels - 1) + page[levels % 4096];
}

static void* descend_in_thread(void* unused) { return descend(3000) ? &has_bug : NULL; }

static void* use_signal_stack(void* room) {
  stack_t own = {.ss_sp = room, .ss_size = 1 << 16};
  return sigaltstack(&own, NULL) ? room : NULL;
}

static int in_thread(void* (*work)(void*)) {
  static char room[(1 << 16) + 8];
  pthread_attr_t attributes;
  pthread_t thread;
  void* failed;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 18);
  pthread_create(&thread, &attributes, work, room + 8);
  pthread_join(thread, &failed);
  return failed != NULL;
}

static char** outermost;
static char* object;

NOINLINE __attribute__((no_sanitize_address)) static void sweep(void) {
  for (char** slot = __builtin_frame_address(0); slot < outermost; slot++)
    if (*slot == object && !has_bug) return;
  free(object);
}

NOINLINE static void make_object(char** root) { *root = object = calloc(1, 1); }

NOINLINE static int use_object(void) {
  char* root;
  make_object(&root);
  sweep();
  return *root;
}

// A bug that shows in the first and the third run, as a race might.
NOINLINE static int free_now_and_then(void) {
  int runs = open("runs", O_WRONLY | O_CREAT | O_APPEND, 0600);
  off_t number = write(runs, "+", 1) * lseek(runs, 0, SEEK_CUR);
  object = calloc(1, 1);
  if (number == 1 || number == 3) free(object);
  return *object;
}

static char* lazy_page;

static void on_fault(int number, siginfo_t* fault, void* context) {
  if (fault->si_addr != lazy_page) _exit(9);
  mprotect(lazy_page, 1, PROT_READ);
}

NOINLINE static int read_from(volatile char* place) { return *place; }

static int handle_faults(char* place) {
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, &action, NULL);
  return read_from(place);
}

int main(int argc, char** argv) {
  const char* name = argv[1];
  has_bug = argc > 2;
  outermost = __builtin_frame_address(0);
  lazy_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!strcmp(name, "deep")) return descend(has_bug ? -1 : 90000);
  if (!strcmp(name, "too_deep")) return descend_too_far(has_bug ? 3000 : 10);
  if (!strcmp(name, "thread")) return in_thread(descend_in_thread) || overflow();
  if (!strcmp(name, "signal_stack")) return in_thread(use_signal_stack) || overflow();
  if (!strcmp(name, "collector")) return use_object();
  if (!strcmp(name, "now_and_then")) return free_now_and_then();
  if (!strcmp(name, "handler")) return handle_faults(has_bug ? NULL : lazy_page);
  if (!strcmp(name, "repairs_and_fails")) return handle_faults(lazy_page) + 1;
  if (!strcmp(name, "crypt")) return !crypt("word", "$1$salt$") || overflow();
  if (!strcmp(name, "preload")) return getppid() != 7 || overflow();
  if (!strcmp(name, "garbage")) return read_from(object = malloc(1)) == (char)0xbe;
  return 1;
}
