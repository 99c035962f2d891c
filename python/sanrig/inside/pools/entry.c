// The x86-64 code that takes over a call, and makes it again.
//
// A watched function is called from a frame of this library, with a copy of its stack arguments. No return address is
// changed, so exceptions, longjmp and stack traces work as before.
#include "pools.h"

_Static_assert(offsetof(Call, site) == 192 && offsetof(Call, stack_bytes) == 216 && sizeof(Call) == 224, "see below");

// clang-format off
__asm__(
    ".pushsection .text\n"
    ".macro begin name\n"
    "  .globl \\name\n .hidden \\name\n .type \\name, @function\n \\name: .cfi_startproc\n"
    ".endm\n"
    ".macro finish name\n"
    "  .cfi_endproc\n .size \\name, . - \\name\n"
    ".endm\n"
    ".macro frame_is_set\n"
    "  mov %rsp, %rbp\n .cfi_def_cfa %rbp, 16\n .cfi_offset %rbp, -16\n"
    ".endm\n"
    ".macro load_arguments at\n"
    "  mov (\\at), %rdi\n mov 8(\\at), %rsi\n mov 16(\\at), %rdx\n mov 24(\\at), %rcx\n"
    "  mov 32(\\at), %r8\n mov 40(\\at), %r9\n"
    ".endm\n"
    ".macro load_registers at\n"
    "  load_arguments \\at\n mov 48(\\at), %rax\n mov 56(\\at), %r10\n"
    "  .irp n,0,1,2,3,4,5,6,7\n movups 64+16*\\n(\\at), %xmm\\n\n .endr\n"
    ".endm\n"
    ".macro save_registers at\n"
    "  mov %rdi, (\\at)\n mov %rsi, 8(\\at)\n mov %rdx, 16(\\at)\n mov %rcx, 24(\\at)\n"
    "  mov %r8, 32(\\at)\n mov %r9, 40(\\at)\n mov %rax, 48(\\at)\n mov %r10, 56(\\at)\n"
    "  .irp n,0,1,2,3,4,5,6,7\n movups %xmm\\n, 64+16*\\n(\\at)\n .endr\n"
    ".endm\n"

    // From __fentry__, with the Module in r11. The site is on top of the stack, and the function's return address is
    // next. The saved rbp takes the site's place, which makes this an ordinary frame of the function's caller.
    "begin enter\n"
    "  .cfi_def_cfa_offset 16\n"
    "  push %r11\n"
    "  mov 8(%rsp), %r11\n"
    "  mov %rbp, 8(%rsp)\n"
    "  lea 8(%rsp), %rbp\n .cfi_def_cfa %rbp, 16\n .cfi_offset %rbp, -16\n"
    "  sub $224, %rsp\n and $-16, %rsp\n"
    "  save_registers %rsp\n"
    "  mov %r11, 192(%rsp)\n mov -8(%rbp), %r11\n mov %r11, 200(%rsp)\n mov %rbp, 208(%rsp)\n"
    "  mov %rsp, %rdi\n"
    "  call dispatch\n"
    "  test %al, %al\n"
    "  load_registers %rsp\n"
    "  mov 192(%rsp), %r11\n"
    "  leave\n .cfi_def_cfa %rsp, 8\n .cfi_same_value %rbp\n"
    "  jz 1f\n"
    "  ret\n"
    "1: jmp *%r11\n"  // not watched: the function goes on
    "finish enter\n"

    // The stack arguments keep their alignment, which may be that of an AVX-512 vector.
    "begin invoke\n"
    "  push %rbp\n frame_is_set\n"
    "  push %rbx\n .cfi_offset %rbx, -24\n"
    "  mov %rdi, %rbx\n"
    "  mov 208(%rbx), %rsi\n add $16, %rsi\n mov 216(%rbx), %rcx\n"
    "  mov %rsi, %rax\n and $63, %rax\n"
    "  lea -64(%rsp), %rdi\n sub %rcx, %rdi\n and $-64, %rdi\n lea (%rdi,%rax), %rsp\n"
    "  jmp 2f\n"
    "1: mov (%rsi,%rcx), %rax\n mov %rax, (%rsp,%rcx)\n"
    "2: sub $8, %rcx\n jns 1b\n"
    "  load_registers %rbx\n"
    "  call *192(%rbx)\n"
    "  save_registers %rbx\n"
    "  mov -8(%rbp), %rbx\n"
    "  leave\n .cfi_def_cfa %rsp, 8\n"
    "  ret\n"
    "finish invoke\n"

    // For experiments. An exception finds no handler beyond it.
    "begin call_again\n"
    "  .cfi_undefined %rip\n"
    "  sub $8, %rsp\n"
    "  mov %rdi, %r11\n mov %rsi, %r10\n"
    "  load_arguments %r10\n"
    "  xor %eax, %eax\n"
    "  call *%r11\n"
    "  add $8, %rsp\n"
    "  ret\n"
    "finish call_again\n"

    // Calls malloc or free under a frame that returns to `site`, so that ASan's stack names the pool's function.
    "begin sanrig_as_called_from\n"
    "  push %rcx\n push %rbp\n frame_is_set\n"
    "  and $-16, %rsp\n"
    "  call *%rdx\n"
    "  leave\n .cfi_def_cfa %rsp, 8\n"
    "  add $8, %rsp\n"
    "  ret\n"
    "finish sanrig_as_called_from\n"
    ".popsection");
// clang-format on
