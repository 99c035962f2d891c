// Stands in for Visual Studio's msvcrt.lib: the start-up code of a module whose C library is ucrtbase.dll.
#include <stdlib.h>

typedef void (*Function)(void);
void _initterm(Function*, Function*);
int _initterm_e(Function*, Function*);
int _configure_narrow_argv(int);
int* __p___argc(void);
char*** __p___argv(void);
int _crt_atexit(Function);

// The linker sorts these sections by name, which puts every initializer between a pair of marks.
#define MARK(name, place) __attribute__((section(place), used)) static const Function name = NULL
MARK(first_c, ".CRT$XIA");
MARK(last_c, ".CRT$XIZ");
MARK(first_cxx, ".CRT$XCA");
MARK(last_cxx, ".CRT$XCZ");

static void initialize(void) {
  _initterm_e((Function*)&first_c, (Function*)&last_c);
  _initterm((Function*)&first_cxx, (Function*)&last_cxx);
}

int no_main(int count, char** words) { return 1; }
#pragma comment(linker, "/alternatename:main=no_main")
int main(int, char**);

void mainCRTStartup(void) {
  _configure_narrow_argv(1);
  initialize();
  exit(main(*__p___argc(), *__p___argv()));
}

int _DllMainCRTStartup(void* module, unsigned reason, void* unused) {
  if (reason == 1) initialize();
  return 1;
}

int atexit(Function function) { return _crt_atexit(function); }

// For /GS.
size_t __security_cookie = 0x2b992ddfa232;
__attribute__((naked)) void __security_check_cookie(void) {
  __asm__("cmp __security_cookie(%rip), %rcx; jne 1f; ret; 1: ud2");
}

// For /guard:cf: a call with no check, which Windows replaces, and the load configuration that leads it to the tables.
__attribute__((naked)) static void dispatch(void) { __asm__("jmp *%rax"); }
const Function __guard_dispatch_icall_fptr = dispatch;
__asm__(
    ".section .rdata,\"dr\"; .globl _load_config_used; .p2align 3; _load_config_used:\n"
    ".long 312; .fill 116, 1, 0; .quad __guard_dispatch_icall_fptr, __guard_fids_table, __guard_fids_count\n"
    ".long __guard_flags; .fill 12, 1, 0; .quad __guard_iat_table, __guard_iat_count\n"
    ".quad __guard_longjmp_table, __guard_longjmp_count; .fill 120, 1, 0");
