#include "schedule/strips.h"

#include <algorithm>

#include "base/text.h"
#include "poly/footprint.h"
#include "schedule/schedule.h"

namespace supple::schedule {
namespace {

/// The one nest of some statements. Its buffers have the names of the kernel's tensors.
Nest nest_of(Statements statements, Kernel kernel, const Machine& machine) {
  kernel.statements.assign(statements.begin(), statements.end());
  kernel.outputs.push_back(kernel.temporaries[0]);
  kernel.temporaries.erase(kernel.temporaries.begin());
  loop::Function unused;
  loop::Builder builder(unused);
  return make_nests(kernel, machine, builder).nests.at(0);
}

class StripEmitter {
 public:
  StripEmitter(const Kernel& kernel, const Machine& machine, loop::Function& function)
      : machine_(machine), builder_(function), rows_(kernel.temporaries[0]) {
    const Statements all = kernel.statements;
    const size_t count = std::ranges::find(all, rows_.name, &Statement::target) - all.begin() + 1;
    window_ = poly::find_window(all.first(count), all.subspan(count)).value();
    writer_ = nest_of(all.first(count), kernel, machine);
    reader_ = nest_of(all.subspan(count), kernel, machine);
    row_size_ = product(std::span(rows_.type.shape).subspan(window_.axis + 1));
    function.work = writer_.work(machine.lanes()) + reader_.work(machine.lanes());
  }

  int64_t height() const { return (window_.last - window_.first).constant_term() + 1; }

  void emit(const Dim& threads) {
    // Each task computes again the rows that it shares with the one before, so there are only enough for the
    // threads to end together.
    const int64_t tasks_per_thread = turned(2, -machine_.knobs.task);
    Shape extents = extents_of(window_.reader);
    const Dim rows = extents.back();
    extents.pop_back();
    const Dim wanted =
        ceil_div(choose(is_less(1, threads), threads * tasks_per_thread, 1), max(product(extents), 1));
    extents.push_back(min(wanted, ceil_div(rows, 2 * height())));
    std::vector<Dim> task = builder_.split_into_tasks(extents);
    for (size_t i = 0; i < task.size(); ++i) task[i] = builder_.let_index("task", task[i], extents[i]);
    const Dim parts = builder_.let_size("parts", extents.back());
    const Dim first = builder_.let_size("first", floor_div(task.back() * rows, parts));
    const Dim count = builder_.let_size("count", floor_div((task.back() + 1) * rows, parts) - first);
    task.pop_back();
    writer_ = fix(writer_, {window_.writer.begin(), window_.writer.end() - 1}, task);
    reader_ = fix(reader_, {window_.reader.begin(), window_.reader.end() - 1}, task);
    Dim image = 0;
    for (size_t i = 0; i < task.size(); ++i) image = image * extents[i] + task[i];
    image_ = image * window_.writer.back().extent();

    const int64_t budget = turned(machine_.l2_bytes / 4, machine_.knobs.tile) / size_of(rows_.type.dtype);
    const Dim most = clamp(floor_div(floor_div(budget, max(row_size_, 1)) - height(), window_.stride) + 1, 1,
                           max(rows, 1));
    capacity_ = (most - 1) * window_.stride + height();
    buffer_ = builder_.declare("strip", rows_.type.dtype, capacity_ * row_size_);
    const Dim strips = builder_.let_size("strips", ceil_div(count, most));
    const Dim each = builder_.let_size("each", ceil_div(count, max(strips, 1)));
    builder_.repeat("strip", strips, [&](const Dim& strip) {
      emit_strip(builder_.let_index("row", first + strip * each, rows),
                 builder_.let_index("last_row", min(each, count - strip * each) - 1, most) + 1,
                 is_less(0, strip), each);
    });
  }

 private:
  /// The nest for some rows, with its accesses to the temporary turned to the buffer, which starts at row
  /// `top`.
  void emit_rows(Nest nest, const Symbol& index, const Dim& first, const Dim& count, const Dim& top) {
    const Dim origin = (image_ + top) * row_size_;
    const auto redirect = [&](const Expr& part) {
      const bool is_it = part->kind == ExprKind::Load && part->name == rows_.name;
      return is_it ? loop::load(buffer_, part->dtype, part->operands[0]->dim - origin) : part;
    };
    nest.value = transform(nest.value, redirect);
    if (nest.term) nest.term = transform(nest.term, redirect);
    if (nest.buffer == rows_.name)
      std::tie(nest.buffer, nest.offset) = std::pair(buffer_, nest.offset->dim - origin);
    const size_t position = std::ranges::find(nest.indices, index) - nest.indices.begin();
    emit_within_task(restrict_index(nest, position, first, count), machine_, builder_);
  }

  /// `follows` is 1 if the task has just done the `each` rows before.
  void emit_strip(const Dim& row, const Dim& count, const Dim& follows, const Dim& each) {
    const Dim top = builder_.let_opaque("top", row * window_.stride + window_.first);
    const Dim kept = builder_.let_size("kept", follows * (height() - window_.stride));
    const Dim moved = each * window_.stride * row_size_;
    builder_.repeat("kept", kept, [&](const Dim& line) {
      builder_.vector_loop(row_size_, machine_.lanes(), 1, [&](const Dim& column) {
        const Dim offset = line * row_size_ + column;
        builder_.store(buffer_, offset, loop::load(buffer_, rows_.type.dtype, offset + moved));
      });
    });
    const Dim total = window_.writer.back().extent();
    const Dim start = builder_.let_size("start", max(top + kept, 0));
    const Dim end = min(top + (count - 1) * window_.stride + height(), total);
    builder_.when(less(start, end), [&] {
      emit_rows(writer_, window_.writer.back(), start,
                builder_.let_index("last_new", end - start - 1, capacity_) + 1, top);
    });
    emit_rows(reader_, window_.reader.back(), row, count, top);
  }

  const Machine& machine_;
  loop::Builder builder_;
  const KernelTensor& rows_;
  poly::Window window_;
  Nest writer_;
  Nest reader_;
  Dim row_size_;
  /// The task's first row in the whole temporary, counting those of the images before.
  Dim image_;
  /// In rows.
  Dim capacity_;
  std::string buffer_;
};

}  // namespace

loop::Plan schedule_strips(const Kernel& kernel, const Symbol& threads, const Machine& machine) {
  loop::Function function;
  for (const auto& [name, type] : kernel.inputs)
    function.buffers.push_back({loop::Buffer::Kind::Input, name, type.dtype, type.count()});
  for (const auto& [name, type] : kernel.outputs)
    function.buffers.push_back({loop::Buffer::Kind::Output, name, type.dtype, type.count()});
  function.sizes = kernel.size_symbols();
  function.sizes.push_back(threads);
  StripEmitter emitter(kernel, machine, function);
  emitter.emit(threads);
  const std::string note = fmt::format("fused through a window of {} rows, in strips", emitter.height());
  return {{{1, std::move(function)}}, {loop::launch_of(0)}, {note}};
}

}  // namespace supple::schedule
