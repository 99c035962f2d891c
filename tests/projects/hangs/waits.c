// Tests that wait: some for ever, and some for a second, with every thread asleep.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t both;
static sem_t posted;

// As the workers of many pools, it takes no signals.
static pthread_t start(void* (*function)(void*)) {
  pthread_t thread;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_create(&thread, NULL, function, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return thread;
}

static void* forwards(void* unused) {
  pthread_mutex_lock(&first);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&second);
  return NULL;
}

static void* backwards(void* unused) {
  pthread_mutex_lock(&second);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&first);
  return NULL;
}

static void opposite_order(void) {
  pthread_barrier_init(&both, NULL, 2);
  start(forwards);
  pthread_join(start(backwards), NULL);
}

static void relocked(void) {
  pthread_mutex_lock(&first);
  pthread_mutex_lock(&first);
}

static void* await_condition(void* unused) {
  pthread_mutex_lock(&first);
  for (;;) pthread_cond_wait(&condition, &first);
}

static void never_woken(void) {
  signal(SIGUSR1, (void (*)(int))getpid);  // no process is there to send it
  start(await_condition);
  pthread_join(start(await_condition), NULL);
}

static void* read_table(void* unused) {
  pthread_rwlock_rdlock(&table);
  return NULL;
}

static void written(void) {
  pthread_rwlock_wrlock(&table);
  pthread_join(start(read_table), NULL);
}

static void await_post(sem_t* semaphore) {
  while (sem_wait(semaphore)) continue;
}

static void stuck_child(void) {
  if (!fork()) await_post(&posted);
  wait(NULL);
}

static void post(int number) { sem_post(&posted); }

static void child_posts(void) {
  sem_t* shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  sem_init(shared, 1, 0);
  if (!fork()) sleep(1), sem_post(shared), _exit(0);
  await_post(shared);
}

static void child_signals(void) {
  signal(SIGCHLD, post);
  if (!fork()) sleep(1), _exit(0);
  await_post(&posted);
}

static void daemon_signals(void) {
  pid_t test = getpid();
  signal(SIGTERM, post);
  if (!fork()) {
    if (!fork()) setsid(), sleep(1), kill(test, SIGTERM);
    _exit(0);
  }
  wait(NULL);
  await_post(&posted);
}

static void alarm_posts(void) {
  signal(SIGALRM, post);
  alarm(1);
  await_post(&posted);
}

static void alarm_ends_child(void) {
  if (!fork()) alarm(1), relocked();
  wait(NULL);
}

static void timer_posts(void) {
  timer_t timer;
  signal(SIGALRM, post);
  timer_create(CLOCK_MONOTONIC, NULL, &timer);
  timer_settime(timer, 0, &(struct itimerspec){.it_value = {1}}, NULL);
  await_post(&posted);
}

static void timed_wait(void) { sem_timedwait(&posted, &(struct timespec){time(NULL) + 2}); }

static void* read_socket(void* unused) {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){1}, sizeof(struct timeval));
  recv(ends[0], &unused, 1, 0);
  return NULL;
}

static void socket_answers(void) { pthread_join(start(read_socket), NULL); }

static void polls(void) {
  pthread_mutex_lock(&first);
  start(await_condition);
  for (;;) usleep(1000);
}

#define RUN(name) \
  if (!strcmp(argv[1], #name)) name()

int main(int argc, char** argv) {
  sem_init(&posted, 0, 0);
  RUN(opposite_order);
  RUN(relocked);
  RUN(never_woken);
  RUN(written);
  RUN(stuck_child);
  RUN(child_posts);
  RUN(child_signals);
  RUN(daemon_signals);
  RUN(alarm_posts);
  RUN(alarm_ends_child);
  RUN(timer_posts);
  RUN(timed_wait);
  RUN(socket_answers);
  RUN(polls);
}
