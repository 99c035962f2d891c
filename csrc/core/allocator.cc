#include "tenon/allocator.h"

#include <new>

#include "core/arena.h"
#include "core/leak_log.h"
#include "core/platform.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

namespace tenon {
namespace {

class Heap final : public Allocator {
 public:
  void* allocate(size_t bytes) override {
    // A sanitizer can be told to let this form fail; the throwing form always ends the process.
    void* block = ::operator new(bytes, std::align_val_t{kAlignment}, std::nothrow);
    if (!block) throw std::bad_alloc();
    return block;
  }

  void release(void* block, size_t) noexcept override { ::operator delete(block, std::align_val_t{kAlignment}); }
};

bool heap_is_sanitized() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || __has_feature(address_sanitizer) || \
    __has_feature(thread_sanitizer) || __has_feature(memory_sanitizer)
  return true;
#else
  // LSan alone and Valgrind need no instrumentation, so no macro reveals them.
  static const bool is_watched =
      platform::process_has_symbol("__lsan_do_leak_check") || platform::process_has_symbol("_vgnU_freeres");
  return is_watched;
#endif
}

}  // namespace

Allocator::~Allocator() = default;

bool uses_arena(ArenaMode mode) { return mode == ArenaMode::automatic ? !heap_is_sanitized() : mode == ArenaMode::on; }

std::shared_ptr<Allocator> make_allocator(ArenaMode mode) {
  std::shared_ptr<Allocator> allocator = std::make_shared<Heap>();
  if (uses_arena(mode)) allocator = make_arena(std::move(allocator));
  // Outermost, so that the log sees each block and not just the arena's chunks.
  return with_leak_log(std::move(allocator));
}

}  // namespace tenon
