// A graph that has been checked, with its names turned into slots and its operators found.
#pragma once

#include <span>

#include "core/plugin_host.h"
#include "providers/cpu/operators.h"

namespace tenon {

// The index of a value. Slot 0 is always empty, and stands for inputs and outputs that a node leaves out.
using Slot = size_t;
constexpr Slot kAbsent = 0;

struct Step {
  Node node;
  size_t index = 0;
  const cpu::Operator* cpu = nullptr;  // null for a custom operator
  const Plugin* plugin = nullptr;      // if set, it is tried before the CPU
  const TenonOperator* plugin_operator = nullptr;
  std::vector<Slot> inputs = {};
  std::vector<Slot> outputs = {};
  std::vector<Slot> last_uses = {};  // values that nothing needs after this step
};

struct Port {
  Input info;
  Slot slot;
};

struct Plan {
  std::vector<Tensor> initial;  // by slot: the initializer, if it has one
  std::vector<Port> inputs;
  std::vector<Slot> outputs;
  std::vector<Step> steps;
};

// Throws Error. The plan points into `plugins`.
Plan make_plan(Graph graph, std::span<const Plugin> plugins);

// Throws an Error that names the step's node and the cause.
[[noreturn]] void fail_at(const Step& step, const char* cause);

}  // namespace tenon
