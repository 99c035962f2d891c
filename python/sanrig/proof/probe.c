// One deliberate bug for each argument. With any other argument it is correct.
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static volatile char* volatile block;
static volatile int number = INT_MAX;

#ifndef _WIN32  // which has no ThreadSanitizer
#include <pthread.h>
#include <unistd.h>

static void* race(void* unused) {
  for (int i = 0; i < 10; i++) {
    number = i;
    usleep(200);
  }
  return unused;
}
#endif

int main(int argc, char** argv) {
  if (!strcmp(argv[1], "address")) {
    block = malloc(8);
    block[8] = 1;
  } else if (!strcmp(argv[1], "leak")) {
    for (int i = 0; i < 16; i++) block = malloc(64);
  } else if (!strcmp(argv[1], "undefined")) {
    number = number + argc;
  } else if (!strcmp(argv[1], "memory")) {
    block = malloc(8);
    if (block[0] == 7) number = 0;
#ifndef _WIN32
  } else if (!strcmp(argv[1], "thread")) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, race, NULL);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
#endif
  }
  return 0;
}
