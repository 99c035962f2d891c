#pragma once

#include <list>
#include <mutex>
#include <string>

#include "core/gate.h"
#include "core/platform.h"
#include "tenon/allocator.h"
#include "tenon/plugin.h"

namespace tenon {

// All access to a plugin's device goes through this. There is one for each plugin, and it is never destroyed.
//
// Each thread that uses it gets a stream, which belongs to the device and not to a session. A stream is destroyed when
// its thread ends or just before the runtime shuts down, whichever is first. After that shutdown no call reaches
// the runtime: releases do nothing, and the rest throw.
class TENON_API Device final : public Allocator {
 public:
  // Starts the runtime on the first call for `api`.
  static std::shared_ptr<Device> get(const TenonDevice& api);

  // Empty if the device works.
  const std::string& why_unavailable() const { return why_unavailable_; }

  void* allocate(size_t bytes) override;
  void release(void* block, size_t bytes) noexcept override;
  void upload(void* device, const void* host, size_t bytes);
  void download(void* host, const void* device, size_t bytes);

  // Calls work(stream), and holds the shutdown back meanwhile.
  template <class Work>
  void with_stream(const Work& work) {
    const Gate::Pass pass(gate_);
    if (!pass) refuse();
    work(own_stream());
  }

 private:
  struct Stream;

  explicit Device(const TenonDevice& api);
  [[noreturn]] static void refuse();
  static void shut_down_all();
  void shut_down() noexcept;
  void* own_stream();

  const TenonDevice& api_;
  std::string why_unavailable_;
  Gate gate_;
  platform::ThreadSlot own_stream_;
  std::mutex mutex_;
  std::list<Stream> streams_;
};

}  // namespace tenon
