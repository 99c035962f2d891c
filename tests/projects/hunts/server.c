// `server` answers on a Unix socket, from a forked worker. `server KINDS` is its client, and sends one round.
// Each letter of KINDS makes the server keep something, or seem to.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { kRequests = 20, kCached = 50 };

static void** sessions;
static long *samples, sample_count, sample_capacity;
static void *cache[kCached], *volatile sink;

static void* checked_alloc(size_t size) {
  void* block = malloc(size);
  if (!block) abort();
  return block;
}

static void keep_session(void) {
  void** session = checked_alloc(96);
  *session = sessions;
  sessions = session;
}

static void fill_cache(long request) {
  free(cache[request % kCached]);
  cache[request % kCached] = checked_alloc(96);
}

static void add_samples(void) {
  for (int i = 0; i < 50; i++) {
    if (sample_count == sample_capacity) {
      sample_capacity = 2 * sample_capacity + 1;
      samples = realloc(samples, sample_capacity * sizeof *samples);
    }
    samples[sample_count++] = i;
  }
}

static void lose_block(void) {
  sink = strdup("a reply that nobody frees");
  sink = NULL;
}

static void unmap_half(void) {
  char* pages = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(pages, 1 << 15);
}

static void map_unseen(void) {
  memset((void*)syscall(SYS_mmap, NULL, 1L << 14, 3L, (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L), 1, 1 << 14);
}

static void open_log(void) { fopen("/dev/null", "w"); }

static void* idle(void* unused) {
  for (;;) pause();
}

static void start_idler(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, idle, NULL);
}

static void* brief(void* unused) { return NULL; }

static void tidy_work(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, brief, NULL);
  pthread_join(thread, NULL);
  close(open("/dev/null", O_RDONLY));
  munmap(mmap(NULL, 1 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 16);
}

static void serve(const char* kinds, long request) {
  free(checked_alloc(96));
  fill_cache(request);
  if (strchr(kinds, 's')) keep_session();
  if (strchr(kinds, 'a')) add_samples();
  if (strchr(kinds, 'l')) lose_block();
  if (strchr(kinds, 'm')) unmap_half();
  if (strchr(kinds, 'u')) map_unseen();
  if (request % kRequests) return;
  tidy_work();
  if (strchr(kinds, 'f')) open_log();
  if (strchr(kinds, 't')) start_idler();
}

int main(int count, char** words) {
  struct sockaddr_un address = {AF_UNIX, "server.sock"};
  char kinds[16] = "";
  int own = socket(AF_UNIX, SOCK_STREAM, 0);
  if (count > 1) {
    if (connect(own, (struct sockaddr*)&address, sizeof address)) return 1;
    return write(own, words[1], strlen(words[1])) <= 0 || read(own, kinds, 1) != 1;
  }
  unlink(address.sun_path);
  if (bind(own, (struct sockaddr*)&address, sizeof address) || listen(own, 8)) return 2;
  if (fork()) return wait(NULL) < 0;
  for (long request = 0;;) {
    int client = accept(own, NULL, NULL);
    if (read(client, kinds, sizeof kinds - 1) <= 0) return 3;
    for (int i = 0; i < kRequests; i++) serve(kinds, request++);
    if (write(client, "k", 1) != 1) return 4;
    close(client);
  }
}
