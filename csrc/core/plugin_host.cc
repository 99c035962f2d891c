#include "core/plugin_host.h"

#include <exception>

#include "core/device.h"
#include "core/platform.h"

namespace tenon {
namespace {

// Presents a Call through the C interface. An exception must not cross the plugin's frames, so it is stored here.
class Bridge : public TenonCall {
 public:
  Bridge(Call& call, bool with_data) : TenonCall{}, call_(call) {
    for (const Tensor& tensor : call.inputs()) {
      const int32_t dtype = tensor ? static_cast<int32_t>(tensor.dtype()) : int32_t{TENON_ABSENT};
      views_.push_back({dtype, static_cast<int32_t>(tensor.rank()), tensor.shape().data(), tensor.size(),
                        with_data ? tensor.bytes() : nullptr});
    }
    opset = call.opset();
    input_count = views_.size();
    inputs = views_.data();
    int_attribute = [](TenonCall* self, const char* name, int64_t fallback) {
      return guarded(self, fallback, [&](Call& call) { return call.integer(name, fallback); });
    };
    float_attribute = [](TenonCall* self, const char* name, float fallback) {
      return guarded(self, fallback, [&](Call& call) { return call.real(name, fallback); });
    };
    make_output = on_make_output;
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  template <class Result, class Work>
  static Result guarded(TenonCall* self, Result on_failure, const Work& work) noexcept {
    auto* bridge = static_cast<Bridge*>(self);
    try {
      return work(bridge->call_);
    } catch (...) {
      bridge->failure_ = std::current_exception();
      return on_failure;
    }
  }

  static void* on_make_output(TenonCall* self, size_t index, int32_t dtype, int32_t rank, const int64_t* shape) {
    return guarded<void*>(self, nullptr, [&](Call& call) {
      require(rank >= 0, "the plugin asked for an output of rank {}", rank);
      // Kept here as well, because the call drops an output that the node does not list.
      const Tensor& output =
          static_cast<Bridge*>(self)->made_.emplace_back(call.make(dtype_from_onnx(dtype), Shape(shape, shape + rank)));
      call.set_output(index, output);
      return output.bytes();
    });
  }

  Call& call_;
  std::vector<TenonTensor> views_;
  std::vector<Tensor> made_;
  std::exception_ptr failure_;
};

const TenonPlugin* open_library(const std::string& name) {
  const bool is_path = name.find_first_of("/\\") != name.npos;
  try {
    void* entry = platform::load_symbol(is_path ? name : platform::library_file_name("tenon_" + name), "tenon_plugin");
    return reinterpret_cast<decltype(&tenon_plugin)>(entry)();
  } catch (const Error& error) {
    fail("cannot load the plugin '{}': {}. {}", name, error.what(),
         is_path ? "Check that this is the path of a tenon plugin"
                 : "Check that tenon was built with it; under a sanitizer, tenon's folder must be on LD_LIBRARY_PATH");
  }
}

}  // namespace

Plugin load_plugin(const std::string& name) {
  const TenonPlugin* api = open_library(name);
  require(api, "the plugin '{}' returned no description of itself", name);
  require(api->version == TENON_PLUGIN_VERSION,
          "the plugin '{}' has interface version {}, and this tenon has {}; rebuild it against this tenon's plugin.h",
          name, api->version, TENON_PLUGIN_VERSION);
  return {api, api->device ? Device::get(*api->device) : nullptr};
}

bool plugin_accepts(const TenonOperator& op, Call& call) {
  if (!op.accepts) return true;
  Bridge bridge(call, false);
  const bool accepted = op.accepts(&bridge);
  bridge.rethrow();
  return accepted;
}

void run_plugin_operator(const Plugin& plugin, const TenonOperator& op, Call& call) {
  const auto run = [&](void* stream) {
    Bridge bridge(call, true);
    bridge.stream = stream;
    const char* error = op.run(&bridge);
    bridge.rethrow();
    if (error) fail("{}", error);
  };
  if (plugin.device) {
    plugin.device->with_stream(run);
  } else {
    run(nullptr);
  }
}

}  // namespace tenon
