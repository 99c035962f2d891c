// Counts threads, from their start until they end. One that is never joined shows by the block that it leaves.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>

#include "resources.h"

typedef struct {
  void* (*routine)(void*);
  void* argument;
  uint32_t site;
} Start;

static pthread_key_t site_key;
static int has_key;

static void on_end(void* site) {
  if (table) add_to_site((uint32_t)(uintptr_t)site, -1, -1);
}

__attribute__((constructor)) static void start(void) { has_key = !pthread_key_create(&site_key, on_end); }

static void* run(void* data) {
  Start start = *(Start*)data;
  free(data);
  pthread_setspecific(site_key, (void*)(uintptr_t)start.site);
  return start.routine(start.argument);
}

EXPORT int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*),
                          void* argument) {
  uint32_t site = has_key && is_counting() ? site_for(kThreads, CALLER, 0) : 0;
  Start* start = site ? malloc(sizeof *start) : NULL;
  if (!start) return REAL(pthread_create)(thread, attributes, routine, argument);
  *start = (Start){routine, argument, site};
  int error = REAL(pthread_create)(thread, attributes, run, start);
  if (error) {
    free(start);
  } else {
    add_to_site(site, 1, 1);
    pulse();
  }
  return error;
}
