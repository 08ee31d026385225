#pragma once

#include <llvm/IR/IRBuilder.h>

#include <unordered_map>

#include "loop/loop.h"
#include "machine/machine.h"

namespace supple::cpu {

/// Writes one function of loop IR as LLVM IR. Kernels and the host program supply what differs between them.
class Emitter {
 public:
  Emitter(llvm::Function& function, const Machine& machine);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  virtual ~Emitter() = default;

 protected:
  // Statements (statements.cpp).
  void emit(const loop::Block& block);
  /// Runs `body` with `index` at each value in `[begin, end)`.
  void emit_loop(const Dim& index, llvm::Value* begin, llvm::Value* end, const loop::Block& body);
  /// Returns `status` from the function unless `condition` holds. `before_return` adds code to the failing
  /// path.
  void return_unless(llvm::Value* condition, int64_t status,
                     const std::function<void()>& before_return = nullptr);
  /// Returns `status`, or 0, and tidies the function up.
  void finish(llvm::Value* status = nullptr);
  llvm::Value* stack_memory(llvm::Type* type, int64_t count);
  /// The address of a word in one of the ABI's structs.
  llvm::Value* field(llvm::Value* base, size_t byte_offset);

  // Sizes and indices (dims.cpp).
  /// Gives `symbol` its value until the present block ends.
  void define(const Dim& symbol, llvm::Value* value);
  llvm::Value* emit(const Dim& dim);

  // Expressions (expressions.cpp).
  llvm::Value* emit(const Expr& expr);

  virtual void emit_call(const loop::Stmt& stmt);
  /// The `abi::Worker` of the running kernel.
  virtual llvm::Value* worker();

  struct Pointer {
    llvm::Value* address;
    DType dtype;
  };

  llvm::Function& function_;
  llvm::IRBuilder<> ir_;
  std::map<std::string, Pointer> buffers_;

 private:
  /// The stretch of code in which a symbol has its value. A Dim is computed once, at the start of the
  /// outermost scope that knows all its symbols: that takes index arithmetic, divisions included, out of
  /// loops.
  struct Scope {
    Dim symbol;
    llvm::Instruction* anchor;
    DimMap<llvm::Value*> values;
  };

  llvm::BasicBlock* new_block();
  void emit(const loop::Stmt& stmt);
  /// Emits both arms of a branch. Arms that give values are joined by a phi, which is returned.
  llvm::Value* branch(llvm::Value* condition, const std::function<llvm::Value*()>& if_true,
                      const std::function<llvm::Value*()>& if_false);
  void emit_while(const loop::Stmt& stmt);
  void emit_store(const loop::Stmt& stmt);
  void emit_alias(const loop::Stmt& stmt);
  void emit_isolated(const loop::Block& body);

  void close_scopes(size_t depth);
  size_t depth_of(const Dim& dim);
  llvm::Value* compute(const Dim& dim, size_t depth);
  llvm::Value* compute(const Atom& atom);

  llvm::Type* type_of(DType dtype, int lanes = 1);
  llvm::Type* memory_type(DType dtype, int lanes = 1);
  llvm::Value* address_of(const std::string& buffer, const Expr& offset);
  llvm::Value* lane_addresses(llvm::Value* first, DType dtype, const Dim& stride, int lanes);
  llvm::Value* compute(const Expr& expr);
  llvm::Value* emit_load(const Expr& expr);
  llvm::Value* load_strided(llvm::Value* first, DType dtype, int lanes, int stride, llvm::Value* mask);
  void store_strided(llvm::Value* value, llvm::Value* first, DType dtype, int lanes, int stride,
                     llvm::Value* mask);
  /// A load at a vector of offsets, which finds out as it runs whether they all lie within one vector.
  llvm::Value* load_if_near(const Expr& load, llvm::Value* mask,
                            const std::function<llvm::Value*()>& otherwise);
  llvm::Value* emit_check(const Expr& expr);
  llvm::Value* emit_operation(const Expr& expr);
  llvm::Value* emit_float_operation(ScalarOp op, const std::vector<llvm::Value*>& x);
  llvm::Value* divide(llvm::Value* a, llvm::Value* b, bool is_signed);
  llvm::Value* emit_integer_operation(ScalarOp op, const std::vector<llvm::Value*>& x, bool is_signed);
  /// `total` plus a dot product of bytes (byte_dots.cpp).
  llvm::Value* emit_byte_dot(const Expr& dot, llvm::Value* total);
  llvm::Value* emit_cast(llvm::Value* value, DType from, DType to, int lanes);
  llvm::Value* call_library(std::string_view name, const std::vector<llvm::Value*>& x);

  const Machine& machine_;
  std::vector<Scope> scopes_;
  DimMap<size_t> symbol_depths_;
  std::vector<llvm::Instruction*> anchors_;
  /// Where stack memory is declared: the first block of the function, or of the present isolated region.
  llvm::BasicBlock* frame_;
  /// The blocks of each region that `finish` moves to a function of its own.
  std::vector<llvm::SmallVector<llvm::BasicBlock*>> isolated_;
  std::map<std::string, llvm::Value*> variables_;
  /// The values of the present statement's subexpressions.
  std::unordered_map<const ExprNode*, llvm::Value*> known_;
};

/// Defines an `abi::CpuKernel`.
void emit_kernel(llvm::Module& module, const std::string& name, const loop::Function& kernel,
                 const Machine& machine);
/// Defines the `abi::Entry`.
void emit_host_program(llvm::Module& module, const loop::Block& program, const Machine& machine);

}  // namespace supple::cpu
