// Keeps what `sanrig leaks` preloads out of the program's children. Some of them, such as a shell, leak by design.
#include <stdlib.h>

__attribute__((constructor)) static void start(void) { unsetenv("LD_PRELOAD"); }
