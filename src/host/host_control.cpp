// Branches and loops in the host program. What a body gives lies in slots of its own, whose addresses and
// sizes leave it through variables.
#include <utility>

#include "graph/collective.h"
#include "host/host_builder.h"

namespace supple {

using loop::HostFunction;

HostBuilder::Handle HostBuilder::new_handle(int rank) {
  Handle handle{loop::variable(builder_.fresh("address"), DType::I64), {}};
  for (int axis = 0; axis < rank; ++axis)
    handle.sizes.push_back(loop::variable(builder_.fresh("extent"), DType::I64));
  return handle;
}

void HostBuilder::hold(const Handle& handle, const Dim& address, const Shape& shape) {
  builder_.assign(handle.address, address);
  for (size_t axis = 0; axis < shape.size(); ++axis) builder_.assign(handle.sizes[axis], shape[axis]);
}

Dim HostBuilder::settle(const Expr& variable) {
  Dim symbol = Symbol::bounded(builder_.fresh("held"), {}, {});
  define(symbol, variable);
  return symbol;
}

void HostBuilder::run_control(const ProgramStep& step, int position) {
  const ProgramControl& control = step.control.value();
  if (dynamic_cast<const primitives::AllReduce*>(control.primitive.get()) != nullptr) {
    const TensorType& type = step.kernel.outputs[0].type;
    const Dim source = address_of(step.inputs[0]);
    call(HostFunction::AllReduce, "summed",
         {source, address_of(step.outputs[0]), type.count(), static_cast<int64_t>(type.dtype)});
    return;
  }
  std::vector<Handle> results;
  if (const auto* draw = dynamic_cast<const primitives::Draw*>(control.primitive.get())) {
    define(draw->size, call(HostFunction::Draw, "key", {draw->reproducible ? 1 : 0}));
  } else if (const auto* loop = dynamic_cast<const primitives::While*>(control.primitive.get())) {
    results = run_loop(*loop, step, control.bodies[0], last_use_of_results(program_, position, last_use_));
  } else {
    results = run_branch(dynamic_cast<const primitives::If&>(*control.primitive), control.bodies,
                         last_use_of_results(program_, position, last_use_));
  }
  for (const ProgramControl::Size& size : control.sizes)
    define(size.symbol, results[size.result].sizes[size.axis]);
  for (size_t i = 0; i < step.outputs.size(); ++i)
    scope_.addresses[step.outputs[i]] = settle(results[control.results[i]].address);
  check_requirements();
}

void HostBuilder::run_body(const ProgramBody& body, const std::function<void()>& enter,
                           const std::function<void()>& leave) {
  std::vector<const Requirement*> waiting = std::exchange(scope_.unchecked, {});
  Scope outer = scope_;
  enter();
  for (const Requirement& requirement : body.requirements) scope_.unchecked.push_back(&requirement);
  check_requirements();
  run_steps(body.end);
  leave();
  scope_ = std::move(outer);
  scope_.unchecked = std::move(waiting);
}

std::vector<HostBuilder::Handle> HostBuilder::run_branch(const primitives::If& choice,
                                                         const std::vector<ProgramBody>& bodies,
                                                         int last_step) {
  std::vector<Handle> handles;
  Integers slots;
  for (const int result : bodies[0].results) {
    handles.push_back(new_handle(program_.buffers[result].type.rank()));
    slots.push_back(reserve_slot(last_step));
  }
  const auto run = [&](const ProgramBody& body) {
    const auto enter = [&] {
      for (int64_t i = 0; i < std::ssize(handles); ++i) {
        allocators_[body.results[i]] = [this, slot = slots[i],
                                        bytes = program_.buffers[body.results[i]].type.bytes()] {
          return call(HostFunction::Allocate, "result", {slot, bytes, 0});
        };
      }
    };
    run_body(body, enter, [&] {
      for (size_t i = 0; i < handles.size(); ++i)
        hold(handles[i], address_of(body.results[i]), program_.buffers[body.results[i]].type.shape);
    });
  };
  // Through a new symbol, so that both bodies are written even where bounds would decide.
  builder_.when(
      negation(equal(settle(choice.condition), Dim(0))), [&] { run(bodies[0]); }, [&] { run(bodies[1]); });
  return handles;
}

Dim HostBuilder::extend_stack(const Handle& stack, const Dim& slot, const TensorType& part, const Dim& number,
                              const ProgramStep& step) {
  for (int axis = 0; axis < part.rank(); ++axis) {
    if (part.shape[axis].is_constant()) continue;
    const Dim before = settle(stack.sizes[axis + 1]);
    fail_if(both(less(Dim(0), number), negation(equal(before, part.shape[axis]))),
            Message(step.sources.empty() ? "" : step.sources[0] + ": ")
                << "dimension " << Dim(axis) << " of a stacked result changes from " << before << " to "
                << part.shape[axis]);
  }
  const Dim kept = number * part.bytes();
  const Dim start = call(HostFunction::Allocate, "stack", {slot, kept + part.bytes(), kept});
  Shape shape = part.shape;
  shape.insert(shape.begin(), number + 1);
  hold(stack, start, shape);
  return start + kept;
}

std::vector<HostBuilder::Handle> HostBuilder::run_loop(const primitives::While& loop, const ProgramStep& step,
                                                       const ProgramBody& body, int last_step) {
  const auto type_of = [&](int buffer) -> const TensorType& { return program_.buffers[buffer].type; };
  const size_t carried = body.carried.size();
  std::vector<Handle> handles;
  Shape slots;
  for (size_t i = 0; i < body.results.size(); ++i) {
    const int64_t first = reserve_slot(last_step);
    // For what is carried, two slots take turns, since a step reads what the one before wrote.
    slots.push_back(i < carried ? first + (reserve_slot(last_step) - first) * mod(loop.number, 2) : first);
    const int rank = type_of(body.results[i]).rank() + (i < carried ? 0 : 1);
    handles.push_back(new_handle(rank));
    hold(handles[i], i < carried ? address_of(step.inputs[i]) : 0,
         i < carried ? type_of(step.inputs[i]).shape : Shape(rank, 0));
  }
  const Expr steps = loop::variable(builder_.fresh("steps"), DType::I64);
  const Expr proceeds = loop::variable(builder_.fresh("proceeds"), DType::I64);
  builder_.assign(steps, Dim(0));
  builder_.assign(proceeds, Dim(1));

  const auto enter = [&] {
    call(HostFunction::Poll, "poll", {});
    define(loop.number, steps);
    for (size_t i = 0; i < carried; ++i) {
      scope_.addresses[body.carried[i]] = settle(handles[i].address);
      const Shape& shape = type_of(body.carried[i]).shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (!is_known(shape[axis])) define(shape[axis], handles[i].sizes[axis]);
      }
    }
    for (size_t i = 0; i < handles.size(); ++i) {
      allocators_[body.results[i]] = [&, i] {
        if (i >= carried)
          return extend_stack(handles[i], slots[i], type_of(body.results[i]), loop.number, step);
        return call(HostFunction::Allocate, "carried", {slots[i], type_of(body.results[i]).bytes(), 0});
      };
    }
  };
  const auto leave = [&] {
    for (size_t i = 0; i < carried; ++i)
      hold(handles[i], address_of(body.results[i]), type_of(body.results[i]).shape);
    builder_.assign(proceeds, loop.proceeds);
    builder_.assign(steps, loop.number + 1);
  };
  builder_.repeat_while(both(less(steps, loop.most_steps), negation(equal(proceeds, Dim(0)))),
                        [&] { run_body(body, enter, leave); });
  return handles;
}

}  // namespace supple
