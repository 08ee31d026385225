// Works out, from the loop IR, which bytes of each tensor a warp touches at once.
#include <gtest/gtest.h>

#include "driver/kernels.h"
#include "graph/text.h"
#include "passes/fuse.h"

namespace supple::test {
namespace {

constexpr int64_t kWarp = 32;
/// Memory moves in sectors of this many bytes.
constexpr int64_t kSector = 32;

struct Traffic {
  /// The most sectors that one access moves for each that its bytes would fill.
  double waste = 0;
  int64_t narrowest_bytes = INT64_MAX;
  int accesses = 0;
};

/// Follows the first warp of the first block through the first step of every loop, with 256 for every size.
class Warp {
 public:
  Warp(const loop::Function& function, Traffic& traffic) : function_(function), traffic_(traffic) {
    loop::visit(function.body, [&](const loop::Stmt& stmt) { follow(stmt); });
  }

 private:
  void follow(const loop::Stmt& stmt) {
    if (stmt.kind == loop::StmtKind::For) values_[stmt.symbol] = 0;
    if (stmt.kind == loop::StmtKind::Let) values_[stmt.symbol] = substitute(stmt.value->dim, values_);
    if (stmt.kind == loop::StmtKind::Store) note(stmt.name, stmt.offset, stmt.value->lanes, stmt.stride);
    if (!stmt.value) return;
    visit(stmt.value, [&](const Expr& part) {
      if (part->kind == ExprKind::Load)
        note(part->name, part->operands[0], part->lanes, part->lanes > 1 ? part->dim : 1);
    });
  }

  void note(const std::string& name, const Expr& offset, int lanes, const Dim& stride) {
    const loop::Buffer& buffer = function_.buffer(name);
    if (buffer.kind != loop::Buffer::Kind::Input && buffer.kind != loop::Buffer::Kind::Output) return;
    ASSERT_TRUE(as_dim(offset) != nullptr && stride == 1) << name;
    std::set<int64_t> elements;
    std::set<int64_t> sectors;
    for (int64_t i = 0; i < kWarp * lanes; ++i) {
      const int64_t element =
          (i % lanes) + evaluate(substitute(offset->dim, values_), [&](const Atom& symbol) {
            if (&symbol == function_.thread.as_atom()) return i / lanes;
            return &symbol == function_.task.as_atom() ? int64_t{0} : int64_t{256};
          });
      elements.insert(element);
      sectors.insert(element * size_of(buffer.dtype) / kSector);
    }
    const int64_t needed = ((std::ssize(elements) * size_of(buffer.dtype)) + kSector - 1) / kSector;
    traffic_.waste =
        std::max(traffic_.waste, static_cast<double>(sectors.size()) / static_cast<double>(needed));
    if (std::ssize(elements) >= kWarp)
      traffic_.narrowest_bytes = std::min<int64_t>(traffic_.narrowest_bytes, lanes * size_of(buffer.dtype));
    ++traffic_.accesses;
  }

  const loop::Function& function_;
  Traffic& traffic_;
  DimMap<Dim> values_;
};

/// Over every version of every kernel.
Traffic traffic_of(const std::string& inputs, const std::string& body, const char* target) {
  const Machine machine = find_machine(target);
  KernelTable kernels =
      schedule_kernels(passes::fuse(*parse_graph(inputs + "\n" + body + "\noutput y")), machine, 1);
  lower_kernels(kernels, machine, 1);
  Traffic traffic;
  for (const loop::Version& version : kernels.versions) Warp(version.function, traffic);
  EXPECT_GE(traffic.accesses, 2);
  return traffic;
}

void expect_coalesced(const std::string& inputs, const std::string& body, int64_t bytes_at_once) {
  for (const char* target : {"opencl", "cuda:sm_90"}) {
    const Traffic traffic = traffic_of(inputs, body, target);
    EXPECT_EQ(traffic.waste, 1) << body << " on " << target;
    EXPECT_EQ(traffic.narrowest_bytes, bytes_at_once) << body << " on " << target;
  }
}

constexpr const char* kSoftmax = R"(
  top = reduce(x, op=max, axes=[1])
  tops = broadcast(top, [m, 1024])
  lowered = sub(x, tops)
  powers = exp(lowered)
  total = reduce(powers, op=add, axes=[1])
  totals = broadcast(total, [m, 1024])
  y = div(powers, totals))";

TEST(Coalescing, MapsMoveSixteenBytesAtOnce) {
  expect_coalesced("x = input(f32[m, 64])\nrow = input(f32[1, 64])",
                   "wide = broadcast(row, [m, 64])\ny = mul(x, wide)", 16);
  expect_coalesced("x = input(f16[m, 64])", "y = neg(x)", 16);
}

TEST(Coalescing, ATranspositionReadsAndWritesAlongRows) {
  expect_coalesced("x = input(f32[m, n])", "y = transpose(x, [1, 0])", 4);
}

TEST(Coalescing, RowsAndColumnsAreBothReducedAlongRows) {
  expect_coalesced("x = input(f32[m, 1024])", kSoftmax, 16);
  expect_coalesced("x = input(f32[m, n])", "y = reduce(x, op=add, axes=[0])", 4);
  expect_coalesced("x = input(f32[m, 4096])", "y = reduce(x, op=add, axes=[1])", 16);
}

TEST(Coalescing, ProductsReadEitherLayoutOfTheirOperands) {
  expect_coalesced("a = input(f32[m, 768])\nb = input(f32[768, 512])", "y = dot(a, b)", 16);
  expect_coalesced("a = input(f32[m, 768])\nb = input(f32[512, 768])",
                   "t = transpose(b, [1, 0])\ny = dot(a, t)", 16);
  expect_coalesced("a = input(f32[k, m])\nb = input(f32[k, n])", "t = transpose(a, [1, 0])\ny = dot(t, b)",
                   4);
}

TEST(Coalescing, TheMeasureSeesAStride) {
  EXPECT_EQ(traffic_of("x = input(f32[m, 4])", "y = transpose(x, [1, 0])", "opencl").waste, 4);
}

}  // namespace
}  // namespace supple::test
