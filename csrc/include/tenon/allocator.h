// Where tensors get their memory.
#pragma once

#include <cstddef>
#include <memory>

#include "tenon/export.h"

namespace tenon {

// Safe to call from several threads.
class TENON_API Allocator {
 public:
  static constexpr size_t kAlignment = 64;

  virtual ~Allocator();
  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* block, size_t bytes) noexcept = 0;
};

enum class ArenaMode {
  automatic,  // on, except under a sanitizer or Valgrind, from which an arena would hide leaks and overruns
  on,
  off,
};

// Whether `mode` gives an arena in this process.
TENON_API bool uses_arena(ArenaMode mode);

// Its blocks appear in the leak log, if SANRIG_LEAK_LOG asks for one.
TENON_API std::shared_ptr<Allocator> make_allocator(ArenaMode mode = ArenaMode::automatic);

}  // namespace tenon
