#include "host/memory_plan.h"

#include <algorithm>

#include "shape/bounds.h"

namespace supple {
namespace {

Dim aligned_bytes(const ProgramBuffer& buffer) {
  const auto alignment = static_cast<int64_t>(kAlignment);
  return ceil_div(buffer.type.bytes(), alignment) * alignment;
}

/// Among the free slots, most recently freed last, the one that wastes least; of equals, the one most likely
/// in cache.
std::vector<int>::iterator best_slot(std::vector<int>& free, const std::vector<Slot>& slots,
                                     const Dim& bytes) {
  const auto misfit = [&](int slot) {
    const Dim& size = slots[slot].bytes;
    return std::pair(size != bytes, std::abs(likely_value(size) - likely_value(bytes)));
  };
  // Looking at all of them would take quadratic time in a very wide graph.
  const auto end = free.rbegin() + std::min<int64_t>(std::ssize(free), 64);
  return std::prev(std::ranges::min_element(free.rbegin(), end, {}, misfit).base());
}

/// Whether a small buffer would keep a large slot from others for many steps, as a gradient or a statistic
/// would through a backward pass.
bool would_waste(const Slot& slot, const Dim& bytes, int steps) {
  constexpr int kManySteps = 8;
  constexpr int64_t kMostSlack = 3;
  return steps > kManySteps && likely_value(slot.bytes) / kMostSlack > likely_value(bytes);
}

}  // namespace

int last_use_of_results(const Program& program, int position, const std::vector<int>& last_use) {
  const ProgramStep& step = program.steps[position];
  int last = step.control.value().bodies.back().end - 1;
  for (const int buffer : step.outputs) last = std::max(last, last_use[buffer]);
  return last;
}

std::vector<int> last_uses(const Program& program) {
  std::vector<int> last_use(program.buffers.size(), -1);
  for (int position = 0; position < std::ssize(program.steps); ++position) {
    for (const int buffer : program.steps[position].inputs) last_use[buffer] = position;
    for (const int buffer : program.steps[position].outputs) last_use[buffer] = position;
  }
  for (auto position = static_cast<int>(program.steps.size()); position-- > 0;) {
    const ProgramStep& step = program.steps[position];
    if (!step.control || step.control->bodies.empty()) continue;
    const ProgramBody& body = step.control->bodies.back();
    const int results = last_use_of_results(program, position, last_use);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      int& last = last_use[step.inputs[i]];
      last = std::max(last, i < body.carried.size() ? results : body.end - 1);
    }
  }
  return last_use;
}

MemoryPlan plan_memory(const Program& program) {
  const std::vector<int> last_use = last_uses(program);
  // An arena's sizes must be known, and its steps run, whenever it is allocated.
  std::set<int> starts;
  for (int position = 0; position < std::ssize(program.steps); ++position) {
    const ProgramStep& step = program.steps[position];
    if (step.defines || (step.control && step.kernel.routine.empty())) starts.insert(position + 1);
    if (!step.control) continue;
    for (const ProgramBody& body : step.control->bodies) starts.insert(body.end);
  }

  MemoryPlan plan(1);
  std::vector<bool> placed(program.buffers.size());
  std::vector<int> free;
  /// For each live buffer of the present arena, its slot.
  std::map<int, int> occupied;
  /// By arena and slot.
  std::map<std::pair<size_t, int>, DimSet> sizes_held;
  for (int position = 0; position < std::ssize(program.steps); ++position) {
    const ProgramStep& step = program.steps[position];
    std::vector<Slot>& slots = plan.back().slots;
    for (const int buffer : step.outputs) {
      if (program.buffers[buffer].kind != ProgramBuffer::Kind::Temporary || placed[buffer]) continue;
      placed[buffer] = true;
      const Dim bytes = aligned_bytes(program.buffers[buffer]);
      auto chosen = free.empty() ? free.end() : best_slot(free, slots, bytes);
      if (chosen == free.end() || would_waste(slots[*chosen], bytes, last_use[buffer] - position)) {
        chosen = free.insert(free.end(), static_cast<int>(slots.size()));
        slots.push_back({bytes, {}});
      }
      Slot& slot = slots[*chosen];
      if (sizes_held[{plan.size(), *chosen}].insert(bytes).second) slot.bytes = max(slot.bytes, bytes);
      slot.buffers.push_back(buffer);
      occupied[buffer] = *chosen;
      free.erase(chosen);
    }
    std::set<int> used(step.inputs.begin(), step.inputs.end());
    used.insert(step.outputs.begin(), step.outputs.end());
    for (const int buffer : used) {
      if (last_use[buffer] != position) continue;
      if (const auto entry = occupied.extract(buffer)) free.push_back(entry.mapped());
    }
    if (starts.contains(position + 1)) {
      plan.push_back({position + 1, {}});
      free.clear();
      occupied.clear();
    }
  }
  std::erase_if(plan, [](const Arena& arena) { return arena.slots.empty(); });
  return plan;
}

}  // namespace supple
