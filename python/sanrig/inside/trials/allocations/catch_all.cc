// Wraps main in a catch and rethrow. An uncaught exception runs no destructors, so cleanup code would go untested.
#include <dlfcn.h>

// A C program has no C++ library, and never gets as far as needing one.
asm(".weak __gxx_personality_v0, __cxa_end_catch, __cxa_rethrow, _ZSt9terminatev");

using Main = int (*)(int, char**, char**);
using StartMain = int (*)(Main, int, char**, void*, void*, void*, void*);

static Main program_main;

static int main_with_handler(int argc, char** argv, char** environment) {
  try {
    return program_main(argc, argv, environment);
  } catch (...) {
    throw;
  }
}

extern "C" __attribute__((visibility("default"))) int __libc_start_main(Main main, int argc, char** argv, void* init,
                                                                        void* fini, void* loader_fini,
                                                                        void* stack_end) {
  program_main = main;
  auto start = reinterpret_cast<StartMain>(dlsym(RTLD_NEXT, "__libc_start_main"));
  return start(main_with_handler, argc, argv, init, fini, loader_fini, stack_end);
}
