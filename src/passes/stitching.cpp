#include "passes/stitching.h"

#include <algorithm>

#include "graph/bytes.h"
#include "graph/tiles.h"
#include "passes/inliner.h"
#include "shape/bounds.h"

namespace supple::passes {
namespace {

constexpr size_t kMostUnits = 16;
/// Without rows a group is a single task, which suits only so many elements.
constexpr int64_t kMostElementsInOneTask = 16384;

const std::vector<Symbol>& indices_of(const Unit& unit) { return unit.statements.front().indices; }

/// Whether the unit reduces the last axes of its operand, leaving rows.
bool reduces_rows(const Unit& unit) {
  const auto* reduce = unit.head.as<primitives::Reduce>();
  if (reduce == nullptr || unit.statements.front().reduced.empty()) return false;
  const Shape& shape = unit.head->type.shape;
  const Shape& before = unit.head->operands[0]->type.shape;
  const auto first = std::ranges::mismatch(shape, before).in1;
  return std::all_of(first, shape.end(), [](const Dim& size) { return size == 1; });
}

bool is_pointwise(const Unit& unit) {
  if (std::ranges::any_of(unit.nodes,
                          [](Value node) { return primitives::transforms_tiles(*node->primitive); }))
    return false;
  return unit.head->primitive->role() == Role::Pointwise || unit.head->primitive->role() == Role::View;
}

/// Whether the unit multiplies many pairs of matrices, as attention does. A product with one weight matrix is
/// left out: it must be free to share its columns among threads, so that each reads only part of the weight.
bool is_batched_product(const Unit& unit) {
  return unit.head.as<primitives::Dot>() != nullptr && unit.head->operands[1].rank() > 2 &&
         unit.head.size(-1) != 1;
}

/// Whether `reader` reads `writer`'s result only in the row that it is itself working on.
bool reads_own_row(const Unit& reader, const Unit& writer, size_t rows) {
  const std::vector<Expr>& written = writer.statements.back().subscripts;
  for (const Statement& statement : reader.statements) {
    for (const Expr& read : reads_of(statement)) {
      if (read->name != writer.statements.back().target) continue;
      for (size_t row = 0; row < rows; ++row) {
        const auto axis = std::ranges::find(written, indices_of(writer)[row],
                                            [](const Expr& subscript) { return subscript->dim; });
        if (axis == written.end()) return false;
        const Dim* subscript = as_dim(read->operands[axis - written.begin()]);
        if (subscript == nullptr || *subscript != indices_of(reader)[row]) return false;
      }
    }
  }
  return true;
}

struct Group {
  /// Ascending. The group runs where its last unit stood.
  std::vector<int> members;
  /// The number of row indices, once a reduction has fixed it.
  std::optional<size_t> rows;
};

class Stitcher {
 public:
  explicit Stitcher(std::vector<Unit> units)
      : units_(std::move(units)), readers_(units_.size()), writers_(units_.size()) {
    std::map<int, int> unit_of_node;
    for (int position = 0; position < std::ssize(units_); ++position) {
      const Unit& unit = units_[position];
      for (const int id : unit.reads()) {
        const auto writer = unit_of_node.find(id);
        if (writer == unit_of_node.end()) continue;
        writers_[position].insert(writer->second);
        readers_[writer->second].insert(position);
      }
      unit_of_node[unit.root->id] = position;
      groups_.push_back(
          {{position}, reduces_rows(unit) ? std::optional(indices_of(unit).size()) : std::nullopt});
      group_of_.push_back(position);
    }
  }

  std::vector<std::vector<Unit>> run(bool across_sources) {
    for (int position = 0; position < std::ssize(units_); ++position) {
      // A pointwise unit learns its rows from a group with a reduction. Only then can it take in pointwise
      // ones.
      for (const bool with_rows : {true, false}) {
        for (auto writer = writers_[position].rbegin(); writer != writers_[position].rend(); ++writer) {
          if (!across_sources && units_[*writer].root->source != units_[position].root->source) continue;
          if (groups_[group_of_[*writer]].rows.has_value() == with_rows)
            try_to_absorb(position, group_of_[*writer]);
        }
      }
      if (across_sources) absorb_siblings(position);
    }
    std::vector<std::vector<Unit>> result;
    for (const Group& group : groups_) {
      if (!group.members.empty()) result.push_back(share_rows(group));
    }
    return result;
  }

 private:
  static bool fits_rows(const Unit& unit, const Shape& rows, int64_t row_length) {
    if (unit.statements.empty()) return false;
    const Shape extents = extents_of(indices_of(unit));
    if (reduces_rows(unit)) return extents == rows;
    if (is_batched_product(unit)) return !rows.empty() && Shape(extents.begin(), extents.end() - 1) == rows;
    if (!is_pointwise(unit) || extents.size() < rows.size() ||
        !std::equal(rows.begin(), rows.end(), extents.begin()))
      return false;
    // A row's work is one task, so work far beyond the reduction's would lose its parallelism for little.
    return likely_value(product(std::span(extents).subspan(rows.size()))) / 8 <=
           std::max<int64_t>(row_length, 512);
  }

  void absorb_siblings(int position) {
    constexpr int64_t kShortestRow = 32;
    const auto is_single = [&](int each) {
      return units_[each].seeks_siblings && is_pointwise(units_[each]) &&
             groups_[each].members == std::vector{each};
    };
    if (!is_single(position)) return;
    const Shape extents = extents_of(indices_of(units_[position]));
    if (extents.size() < 2 || !is_at_most(kShortestRow, extents.back())) return;
    Group& group = groups_[position];
    for (const int writer : writers_[position]) {
      if (!is_single(writer) || extents_of(indices_of(units_[writer])) != extents ||
          readers_[writer].size() != 1 ||
          !reads_own_row(units_[position], units_[writer], extents.size() - 1))
        continue;
      group.members.insert(group.members.end() - 1, writer);
      group.rows = extents.size() - 1;
      groups_[writer].members.clear();
      group_of_[writer] = position;
    }
  }

  void try_to_absorb(int position, int other) {
    if (other == position) return;
    Group merged{{}, groups_[position].rows ? groups_[position].rows : groups_[other].rows};
    std::ranges::merge(groups_[position].members, groups_[other].members, std::back_inserter(merged.members));
    if (!merged.rows || merged.members.size() > kMostUnits) return;

    const Unit& reduction = units_[*std::ranges::find_if(
        merged.members, [&](int member) { return reduces_rows(units_[member]); })];
    const Shape rows = extents_of(indices_of(reduction));
    const int64_t row_length = likely_value(product(extents_of(reduction.statements.front().reduced)));
    if (rows.empty() && row_length > kMostElementsInOneTask) return;
    if (!std::ranges::all_of(merged.members,
                             [&](int member) { return fits_rows(units_[member], rows, row_length); }))
      return;
    for (const int member : merged.members) {
      for (const int reader : readers_[member]) {
        const bool inside = std::ranges::binary_search(merged.members, reader);
        if (inside ? !reads_own_row(units_[reader], units_[member], rows.size()) : reader < position) return;
      }
    }
    for (const int member : merged.members) group_of_[member] = position;
    groups_[other].members.clear();
    groups_[position] = std::move(merged);
  }

  std::vector<Unit> share_rows(const Group& group) {
    std::vector<Unit> members;
    for (const int position : group.members) {
      Unit& unit = members.emplace_back(std::move(units_[position]));
      if (members.size() == 1) continue;
      for (Statement& statement : unit.statements) {
        DimMap<Dim> shared;
        for (size_t row = 0; row < group.rows.value_or(0); ++row) {
          shared.emplace(statement.indices[row], indices_of(members.front())[row]);
          statement.indices[row] = indices_of(members.front())[row];
        }
        statement = substitute(statement, shared);
      }
    }
    return members;
  }

  std::vector<Unit> units_;
  std::vector<std::set<int>> readers_;
  std::vector<std::set<int>> writers_;
  std::vector<Group> groups_;
  std::vector<int> group_of_;
};

}  // namespace

std::vector<int> Unit::reads() const {
  std::vector<int> ids;
  for (const Statement& statement : statements) {
    for (const Expr& read : reads_of(statement)) {
      const Value value(&root.graph().nodes()[node_id(read->name)]);
      ids.push_back(value.as<primitives::Words>() != nullptr ? value->operands[0]->id : value->id);
    }
  }
  if (!statements.empty()) return ids;
  for (const Value& operand : root->operands) ids.push_back(operand->id);
  return ids;
}

std::vector<std::vector<Unit>> stitch_rows(std::vector<Unit> units, bool across_sources) {
  return Stitcher(std::move(units)).run(across_sources);
}

}  // namespace supple::passes
