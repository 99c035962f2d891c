// Stand-ins for the C library, whose functions ASan would check and the project may have replaced.
#include <sys/mman.h>
#include <sys/syscall.h>

#include "pools.h"

// Returns minus the error's number, and leaves errno alone.
long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
  register long fourth __asm__("r10") = d, fifth __asm__("r8") = e, sixth __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                   : "rcx", "r11", "memory");
  return number;
}

void* map_private(size_t size) {
  long address = raw_syscall(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
  return address < 0 ? NULL : (void*)address;
}

void copy_bytes(void* to, const void* from, size_t size) {
  if (size <= 256) {  // the instruction below is slow to start
    typedef uint64_t Word __attribute__((aligned(1), may_alias));
    for (; size >= 8; size -= 8, to += 8, from += 8) *(volatile Word*)to = *(const Word*)from;
    while (size--) *(volatile char*)to++ = *(const char*)from++;
    return;
  }
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

// The compiler calls these two for structures.
void* memcpy(void* to, const void* from, size_t size) {
  copy_bytes(to, from, size);
  return to;
}

void* memset(void* start, int value, size_t size) {
  void* place = start;
  __asm__ volatile("rep stosb" : "+D"(place), "+c"(size) : "a"(value) : "memory");
  return start;
}

// FNV-1a
uint64_t hash_text(uint64_t hash, const char* text) {
  for (; *text; text++) hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
  return hash;
}
