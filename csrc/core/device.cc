#include "core/device.h"

#include <vector>

#include "tenon/error.h"

namespace tenon {
namespace {

struct Devices {
  std::mutex mutex;
  std::vector<std::shared_ptr<Device>> all;
};

// Never destroyed: threads can end, and static sessions can be destroyed, at any point of the exit.
Devices& devices() {
  static Devices* const immortal = new Devices;
  return *immortal;
}

void check(const char* error, const char* action) {
  if (error) fail("the device cannot {}: {}", action, error);
}

}  // namespace

struct Device::Stream final : platform::ThreadSlot::Value {
  Stream(Device& device, void* handle) : device(device), handle(handle) {}

  void thread_ended() noexcept override {
    Device& owner = device;
    const Gate::Pass pass(owner.gate_);
    if (!pass) return;  // shut_down() destroys this stream
    owner.api_.destroy_stream(handle);
    std::lock_guard lock(owner.mutex_);
    owner.streams_.remove_if([this](const Stream& stream) { return &stream == this; });
  }

  Device& device;
  void* handle;
};

Device::Device(const TenonDevice& api) : api_(api) {
  if (const char* why = api_.start(shut_down_all)) {
    why_unavailable_ = *why ? why : "it gave no reason";
    gate_.close();
  }
}

std::shared_ptr<Device> Device::get(const TenonDevice& api) {
  std::lock_guard lock(devices().mutex);
  for (const auto& device : devices().all) {
    if (&device->api_ == &api) return device;
  }
  devices().all.reserve(devices().all.size() + 1);  // a started device must not be lost if this fails
  return devices().all.emplace_back(new Device(api));
}

void Device::shut_down_all() {
  // The driver's DLL was loaded after the plugin's, so Windows has detached it already.
  if (platform::process_is_detaching()) return;
  std::lock_guard lock(devices().mutex);
  for (const auto& device : devices().all) device->shut_down();
}

void Device::shut_down() noexcept {
  gate_.close();
  // The entries stay, because threads that are still running point to them.
  for (Stream& stream : streams_) {
    if (stream.handle) api_.destroy_stream(stream.handle);
    stream.handle = nullptr;
  }
}

void Device::refuse() { fail("the device has shut down, because the process is exiting"); }

void* Device::own_stream() {
  if (auto* stream = static_cast<Stream*>(own_stream_.get())) return stream->handle;
  std::list<Stream> created;  // allocated first, so that a failure loses no stream
  Stream& stream = created.emplace_back(*this, nullptr);
  check(api_.create_stream(&stream.handle), "create a stream");
  std::lock_guard lock(mutex_);
  streams_.splice(streams_.end(), created);
  own_stream_.set(&stream);
  return stream.handle;
}

void* Device::allocate(size_t bytes) {
  void* block = nullptr;
  with_stream([&](void*) { check(api_.allocate(bytes, &block), "allocate memory"); });
  return block;
}

void Device::release(void* block, size_t) noexcept {
  if (const Gate::Pass pass{gate_}) api_.release(block);
}

void Device::upload(void* device, const void* host, size_t bytes) {
  with_stream([&](void* stream) { check(api_.upload(stream, device, host, bytes), "receive a tensor"); });
}

void Device::download(void* host, const void* device, size_t bytes) {
  with_stream([&](void* stream) { check(api_.download(stream, host, device, bytes), "return a tensor"); });
}

}  // namespace tenon
