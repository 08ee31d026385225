#include "target/gpu/values.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "target/gpu/scalars.h"

namespace supple::gpu {
namespace {

constexpr int kWordBytes = 4;

std::string wide_type_of(DType dtype, int lanes) {
  const int bytes = lanes * size_of(dtype);
  if (lanes == 1 || size_of(dtype) > kWordBytes) return "";
  if (bytes == 4 * kWordBytes) return dtype == DType::F32 ? "float4" : "uint4";
  if (bytes == 2 * kWordBytes) return "uint2";
  return bytes == kWordBytes ? "uint" : "";
}

/// One lane of a variable of a wide type.
std::string unpack(const std::string& wide, const std::string& type, DType dtype, int lane) {
  const int start = lane * size_of(dtype);
  std::string word = type == "uint" ? wide : fmt::format("{}.{}", wide, "xyzw"[start / kWordBytes]);
  if (type == "float4") return word;
  if (size_of(dtype) == kWordBytes) return fmt::format("AS({}, {})", type_name(dtype), word);
  return fmt::format("({})({} >> {})", element_name(dtype), word, 8 * (start % kWordBytes));
}

std::string pack(const Lanes& lanes, const std::string& type, DType dtype) {
  if (type == "float4") return fmt::format("make_float4({})", join(lanes));
  const int size = size_of(dtype);
  std::vector<std::string> words(lanes.size() * size / kWordBytes);
  for (int lane = 0; lane < std::ssize(lanes); ++lane) {
    std::string& word = words[lane * size / kWordBytes];
    word += word.empty() ? "" : " | ";
    word += size == kWordBytes ? fmt::format("AS(uint, {})", lanes[lane])
                               : fmt::format("(uint)({}){} << {}", size == 1 ? "uchar" : "ushort",
                                             lanes[lane], 8 * (lane * size % kWordBytes));
  }
  return type == "uint" ? words[0] : fmt::format("make_{}({})", type, join(words));
}

}  // namespace

std::string ValuePrinter::temporary(DType dtype, const std::string& value) {
  std::string name = listing_.fresh('e');
  listing_.line(fmt::format("{} {}{};", type_name(dtype), name, value.empty() ? "" : " = " + value));
  return name;
}

void ValuePrinter::within(const std::string& head, const std::function<void()>& body) {
  const auto outside = known_;
  listing_.braced(head, body);
  known_ = outside;
}

Lanes ValuePrinter::value_of(const Expr& expr) {
  if (const auto found = known_.find(expr.get()); found != known_.end()) return found->second;
  has_doubles |= expr->dtype == DType::F64;
  const Lanes value = compute(expr);
  return known_[expr.get()] = value;
}

std::string ValuePrinter::offset_of(const Expr& offset) {
  return as_dim(offset) != nullptr ? listing_.source_of(offset->dim) : scalar_of(offset);
}

Lanes ValuePrinter::compute(const Expr& expr) {
  Lanes lanes;
  switch (expr->kind) {
    case ExprKind::Constant: return Lanes(expr->lanes, literal_source(expr->value, expr->dtype));
    case ExprKind::Index: return {listing_.long_source_of(expr->dim)};
    case ExprKind::Variable: return variables.at(expr->name);
    case ExprKind::Apply: return apply(expr);
    case ExprKind::Guard: return guard(expr);
    case ExprKind::Check: return check(expr);
    case ExprKind::Load: return load(expr);
    case ExprKind::Splat: return Lanes(expr->lanes, scalar_of(expr->operands[0]));
    case ExprKind::Ramp:
      for (int lane = 0; lane < expr->lanes; ++lane)
        lanes.push_back(fmt::format("({}){}", type_name(expr->dtype), lane));
      return lanes;
    case ExprKind::Shuffle: {
      Lanes all = value_of(expr->operands[0]);
      std::ranges::copy(value_of(expr->operands[1]), std::back_inserter(all));
      for (const int pick : expr->picks) lanes.push_back(all.at(pick));
      return lanes;
    }
    case ExprKind::Read:
    case ExprKind::Across: break;
  }
  SUPPLE_BUG("the function has not been lowered");
}

Lanes ValuePrinter::apply(const Expr& expr) {
  const bool compares_indices =
      expr->dtype == DType::Bool && expr->op != ScalarOp::Cast && to_dims(expr->operands);
  std::vector<Lanes> operands;
  for (const Expr& operand : expr->operands)
    operands.push_back(compares_indices ? Lanes{offset_of(operand)} : value_of(operand));
  Lanes result;
  for (int lane = 0; lane < expr->lanes; ++lane) {
    Lanes scalars;
    for (const Lanes& operand : operands) scalars.push_back(operand.at(lane));
    result.push_back(temporary(expr->dtype, operation_source(expr, scalars, dialect_)));
  }
  return result;
}

Lanes ValuePrinter::guard(const Expr& expr) {
  Lanes result(expr->lanes);
  for (std::string& lane : result) lane = temporary(expr->dtype);
  const auto assign = [&](const Expr& side) {
    const Lanes value = value_of(side);
    for (size_t lane = 0; lane < result.size(); ++lane)
      listing_.line(fmt::format("{} = {};", result[lane], value[lane]));
  };
  within(fmt::format("if ({})", scalar_of(expr->operands[0])), [&] { assign(expr->operands[1]); });
  within("else", [&] { assign(expr->operands[2]); });
  return result;
}

Lanes ValuePrinter::check(const Expr& expr) {
  can_fail = true;
  const Lanes holds = value_of(expr->operands[0]);
  for (int lane = 0; lane < expr->lanes; ++lane) {
    within(fmt::format("if (!{})", holds[lane]), [&] {
      const auto size = [&](size_t i) {
        return i < expr->operands.size() ? value_of(expr->operands[i])[lane] : "0";
      };
      const std::string first = size(2);
      listing_.line(
          fmt::format("report(failure, first_message + {}, {}, {});", expr->number, first, size(3)));
      if (may_return_) listing_.line("return;");
    });
  }
  return value_of(expr->operands[1]);
}

ValuePrinter::Access ValuePrinter::access(const Pointer& pointer, const Expr& offset, const Dim& stride,
                                          const Expr& mask, int lanes) {
  Access result;
  if (pointer.is_aligned && pointer.fallback.empty() && !mask && offset->lanes == 1 && stride == 1 &&
      loop::is_multiple(offset, lanes))
    result.wide_type = wide_type_of(pointer.dtype, lanes);
  const int width = result.wide_type.empty() ? 1 : lanes;
  for (int lane = 0; lane < lanes; lane += width) {
    std::string at;
    if (offset->lanes > 1) {
      at = value_of(offset)[lane];
    } else if (const Dim* direct = as_dim(offset)) {
      at = listing_.source_of(*direct + stride * lane);
    } else {
      at = fmt::format("({} + {})", scalar_of(offset), listing_.source_of(stride * lane));
    }
    Lanes conditions;
    if (mask) conditions.push_back(value_of(mask).at(mask->lanes > 1 ? lane : 0));
    if (pointer.count && as_dim(offset) == nullptr)
      conditions.push_back(
          fmt::format("(ulong){} < (ulong){}", at, listing_.source_of(max(*pointer.count - (width - 1), 0))));
    result.offsets.push_back(at);
    result.conditions.push_back(join(conditions, std::identity(), " && "));
  }
  return result;
}

Lanes ValuePrinter::load(const Expr& expr) {
  const Pointer& pointer = pointers.at(expr->name);
  const auto [offsets, conditions, type] =
      access(pointer, expr->operands[0], expr->dim, expr->operands.size() > 1 ? expr->operands[1] : Expr(),
             expr->lanes);
  Lanes result;
  if (!type.empty()) {
    const std::string wide = listing_.fresh('e');
    const std::string read =
        fmt::format("*(const {}{}*)({} + {})", pointer.space, type, pointer.name, offsets[0]);
    const std::string zeros =
        pack(Lanes(expr->lanes, literal_source({}, pointer.dtype)), type, pointer.dtype);
    listing_.line(
        fmt::format("const {} {} = {};", type, wide,
                    conditions[0].empty() ? read : fmt::format("{} ? {} : {}", conditions[0], read, zeros)));
    for (int lane = 0; lane < expr->lanes; ++lane)
      result.push_back(temporary(expr->dtype, unpack(wide, type, pointer.dtype, lane)));
    return result;
  }
  for (int lane = 0; lane < expr->lanes; ++lane) {
    std::string read = fmt::format("{}[{}]", pointer.name, offsets[lane]);
    if (!pointer.fallback.empty())
      read = fmt::format("({}_holds ? {} : {}[{}])", pointer.name, read, pointer.fallback, offsets[lane]);
    result.push_back(temporary(
        expr->dtype, conditions[lane].empty() ? read : fmt::format("{} ? {} : 0", conditions[lane], read)));
  }
  return result;
}

void ValuePrinter::store(const loop::Stmt& stmt) {
  const Pointer& pointer = pointers.at(stmt.name);
  SUPPLE_CHECK(pointer.fallback.empty(), "a store through a conditional alias");
  const Lanes value = value_of(stmt.value);
  const auto [offsets, conditions, type] =
      access(pointer, stmt.offset, stmt.stride, stmt.condition, stmt.value->lanes);
  for (size_t lane = 0; lane < offsets.size(); ++lane) {
    std::string write = fmt::format("{}[{}] = {};", pointer.name, offsets[lane], value[lane]);
    if (!type.empty()) {
      const std::string address = pointer.name + " + " + offsets[0];
      const std::string wide = pack(value, type, pointer.dtype);
      write = pointer.space == "GLOBAL "
                  ? fmt::format("STORE({}, {}, {});", type, address, wide)
                  : fmt::format("*({}{}*)({}) = {};", pointer.space, type, address, wide);
    }
    listing_.line(conditions[lane].empty() ? write : fmt::format("if ({}) {}", conditions[lane], write));
  }
}

}  // namespace supple::gpu
