#include "schedule/transposition.h"

#include <algorithm>
#include <set>

#include "shape/bounds.h"

namespace supple::schedule {
namespace {

bool is_crosswise(const Expr& load, const Symbol& down, const Symbol& along) {
  if (load->kind != ExprKind::Load) return false;
  const Expr& offset = load->operands[0];
  if (is_regular(offset, along)) return false;
  return stride_along(offset, down) == Dim(1) ||
         (is_nearly_regular(offset, down) && !is_nearly_regular(offset, along));
}

/// Transposes a square of vectors. Each stage swaps one bit of the vector's number with that bit of the
/// lane's.
std::vector<Expr> transpose_vectors(std::vector<Expr> vectors, loop::Builder& builder) {
  const int width = static_cast<int>(vectors.size());
  for (int bit = 1; bit < width; bit *= 2) {
    std::vector<Expr> next(width);
    for (int i = 0; i < width; ++i) {
      std::vector<int> picks;
      for (int lane = 0; lane < width; ++lane)
        picks.push_back(((lane & bit) != 0 ? width : 0) + (lane & ~bit) + (i & bit));
      next[i] = loop::variable(builder.fresh("shuffled"), vectors[i]->dtype, width);
      builder.assign(next[i], loop::shuffle(vectors[i & ~bit], vectors[i | bit], picks));
    }
    vectors = next;
  }
  return vectors;
}

/// The square that starts at (`row`, `column`), of which `rows` by `columns` lie inside the nest.
struct Square {
  Dim row;
  Dim column;
  Dim rows;
  Dim columns;
};

/// Copies what `load` reads in the square to a new local buffer, in row-major order.
std::string stage_square(const Expr& load, const Nest& nest, const Square& square, int width,
                         loop::Builder& builder) {
  std::vector<Expr> vectors;
  for (int i = 0; i < width; ++i) {
    // Columns past the edge repeat the last one, and are never used.
    const Dim column = square.column + min(i, square.columns - 1);
    const Expr offset =
        substitute(load->operands[0], {{nest.indices[0], square.row}, {nest.indices[1], column}});
    vectors.push_back(loop::variable(builder.fresh("column"), load->dtype, width));
    builder.assign(vectors.back(), loop::load_vector(load->name, load->dtype, offset, width,
                                                     stride_along(load->operands[0], nest.indices[0]).value(),
                                                     loop::first_lanes(square.rows, width)));
  }
  vectors = transpose_vectors(vectors, builder);
  std::string buffer = builder.declare("square", load->dtype, int64_t{width} * width);
  for (int i = 0; i < width; ++i) builder.store(buffer, Dim(int64_t{i} * width), vectors[i]);
  return buffer;
}

}  // namespace

std::optional<Nest> as_transposition(const Nest& nest, const Machine& machine) {
  constexpr int kMostSquares = 3;
  if (nest.reduction || !nest.ordered.empty() || nest.indices.size() < 2 || machine.lanes() == 1)
    return std::nullopt;
  const Symbol& along = nest.indices.back();
  const auto is_short = [&](const Symbol& index) { return is_at_most(index.extent(), machine.lanes() / 4); };
  const bool guarded = contains(nest.value, [](const Expr& part) { return part->kind == ExprKind::Guard; });
  if (guarded || is_short(along) || !stores_in_vectors(nest.offset, along, machine)) return std::nullopt;
  for (size_t position = nest.indices.size() - 1; position-- > 0;) {
    const Symbol& down = nest.indices[position];
    if (is_short(down)) continue;
    const auto count_squares = [&](const Nest& own) {
      return std::ranges::count_if(own.loads(),
                                   [&](const Expr& load) { return is_crosswise(load, down, along); });
    };
    // What is read backwards, as a flipped window is, is written backwards instead.
    Nest result = count_squares(nest) > 0 ? nest : substitute(nest, {{down, down.extent() - 1 - down}});
    if (const auto squares = count_squares(result); squares == 0 || squares > kMostSquares) continue;
    const auto moved = result.indices.begin() + static_cast<int64_t>(position);
    std::rotate(moved, moved + 1, result.indices.end() - 1);
    return result;
  }
  return std::nullopt;
}

void emit_transposition(const Nest& nest, const Machine& machine, loop::Builder& builder) {
  const int width = machine.lanes();
  const Symbol& down = nest.indices[0];
  const Symbol& along = nest.indices[1];
  // Found beforehand: once its index has been staged, a gather would look crosswise too.
  std::set<const ExprNode*> crosswise;
  for (const Expr& load : nest.loads()) {
    if (is_crosswise(load, down, along)) crosswise.insert(load.get());
  }
  builder.repeat("along", ceil_div(along.extent(), width), [&](const Dim& column) {
    builder.repeat("down", ceil_div(down.extent(), width), [&](const Dim& row) {
      const Square square{row * width, column * width, min(width, down.extent() - row * width),
                          min(width, along.extent() - column * width)};
      const Symbol inner_row = Symbol::index("row", square.rows);
      const Symbol inner_column = Symbol::index("column", square.columns);
      Nest inner = nest;
      inner.value = transform(nest.value, [&](const Expr& part) {
        if (!crosswise.contains(part.get())) return part;
        return loop::load(stage_square(part, nest, square, width, builder), part->dtype,
                          inner_row * width + inner_column);
      });
      inner = substitute(inner, {{down, square.row + inner_row}, {along, square.column + inner_column}});
      builder.repeat("row", square.rows, [&](const Dim& i) {
        builder.lanes(width, square.columns, [&](const Dim& j) {
          const Nest point = substitute(inner, {{inner_row, i}, {inner_column, j}});
          builder.store(point.buffer, point.offset, point.value);
        });
      });
    });
  });
}

}  // namespace supple::schedule
