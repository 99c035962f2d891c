#include "tenon/session.h"

#include <algorithm>
#include <atomic>
#include <new>

#include "core/device.h"
#include "core/frame.h"
#include "core/trace_span.h"

namespace tenon {

// The plugins that a session can use. At most one has a device.
struct Providers {
  std::vector<Plugin> plugins;
  std::shared_ptr<Device> device;
  std::vector<std::string> warnings;

  explicit Providers(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      if (name != "cpu") add(name, load_plugin(name));
    }
  }

  void add(const std::string& name, Plugin plugin) {
    if (plugin.device && !plugin.device->why_unavailable().empty()) {
      warnings.push_back(message("the provider '{}' is unavailable, so its nodes run on the CPU: {}", name,
                                 plugin.device->why_unavailable()));
    } else if (plugin.device && device) {
      warnings.push_back(message("the provider '{}' is not used, because a session has only one device", name));
    } else {
      if (plugin.device) device = plugin.device;
      plugins.push_back(std::move(plugin));
    }
  }
};

namespace {

uint64_t next_session_number() {
  static std::atomic<uint64_t> sessions = 0;
  return ++sessions;
}

void run_step(Frame& frame, const Step& step, uint64_t session) {
  const Node& node = step.node;
  try {
    const TraceSpan span;
    const char* provider = frame.execute(step);
    span.finish({"node", node.name.empty() ? node.outputs[0] : node.name, node.op_type, provider, session});
  } catch (const Error& error) {
    fail_at(step, error.what());
  } catch (const std::bad_alloc&) {
    fail_at(step, "out of memory");
  }
}

}  // namespace

struct Session::State {
  State(Graph graph, const SessionOptions& options)
      : providers(options.plugins),
        plan(make_plan(std::move(graph), providers.plugins)),
        start(plan, make_allocator(options.arena), providers.device) {
    start.upload_initializers();
  }

  const uint64_t number = next_session_number();
  const Providers providers;
  const Plan plan;
  Frame start;
};

Session::Session(Graph graph, const SessionOptions& options) {
  const TraceSpan span;
  state_ = std::make_unique<State>(std::move(graph), options);
  span.finish({"load", "load", "", "", state_->number});
}

Session::~Session() = default;

std::vector<Tensor> Session::run(const NamedTensors& feeds) const {
  const TraceSpan span;
  Frame frame = state_->start;
  frame.feed(feeds);
  for (const Step& step : state_->plan.steps) run_step(frame, step, state_->number);
  std::vector<Tensor> results = frame.results();
  span.finish({"run", "run", "", "", state_->number});
  return results;
}

std::vector<std::string> Session::providers() const {
  std::vector<std::string> names;
  for (const Plugin& plugin : state_->providers.plugins) names.emplace_back(plugin.api->name);
  names.emplace_back("cpu");
  return names;
}

const std::vector<std::string>& Session::warnings() const { return state_->providers.warnings; }

}  // namespace tenon
