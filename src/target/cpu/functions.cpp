// The two kinds of function in an image, and how each meets the ABI.
#include <llvm/IR/Module.h>

#include "abi/abi.h"
#include "target/cpu/emitter.h"

namespace supple::cpu {
namespace {

using Kind = loop::Buffer::Kind;

llvm::Function& declare(llvm::Module& module, const std::string& name,
                        const std::vector<llvm::Type*>& parameters,
                        llvm::GlobalValue::LinkageTypes linkage = llvm::GlobalValue::ExternalLinkage) {
  llvm::FunctionType* type =
      llvm::FunctionType::get(llvm::Type::getInt64Ty(module.getContext()), parameters, false);
  return *llvm::Function::Create(type, linkage, name, module);
}

/// The body of a kernel. It takes the ABI's four parameters and then each buffer, so that LLVM can be told
/// that buffers do not overlap.
class KernelBody final : public Emitter {
 public:
  KernelBody(llvm::Function& function, const loop::Function& kernel, const Machine& machine)
      : Emitter(function, machine) {
    unsigned parameter = 4;
    size_t word = 0;
    for (const loop::Buffer& buffer : kernel.buffers) {
      if (buffer.kind == Kind::Local) {
        buffers_[buffer.name] = {
            stack_memory(ir_.getInt8Ty(),
                         std::max<int64_t>(buffer.count.constant_term(), 2) * size_of(buffer.dtype)),
            buffer.dtype};
        continue;
      }
      function.addParamAttr(parameter, llvm::Attribute::NoAlias);
      buffers_[buffer.name] = {function.getArg(parameter++), buffer.dtype};
      if (buffer.kind != Kind::Scratch) ++word;
    }
    for (const Symbol& size : kernel.sizes)
      define(size, ir_.CreateLoad(ir_.getInt64Ty(), field(function.getArg(0), sizeof(abi::Word) * word++)));
    if (kernel.task.is_constant()) {
      emit(kernel.body);
    } else {
      emit_loop(kernel.task, function.getArg(1), function.getArg(2), kernel.body);
    }
    finish();
  }

 private:
  llvm::Value* worker() override { return function_.getArg(3); }
};

/// Finds a kernel's buffers, and calls its body.
class KernelEntry final : public Emitter {
 public:
  KernelEntry(llvm::Function& function, llvm::Function& body, const loop::Function& kernel,
              const Machine& machine)
      : Emitter(function, machine) {
    std::vector<llvm::Value*> arguments;
    for (llvm::Argument& argument : function.args()) arguments.push_back(&argument);
    size_t word = 0;
    const auto next_word = [&](llvm::Type* type) {
      return ir_.CreateLoad(type, field(function.getArg(0), sizeof(abi::Word) * word++));
    };
    for (const loop::Buffer& buffer : kernel.buffers) {
      if (buffer.kind == Kind::Input || buffer.kind == Kind::Output)
        arguments.push_back(next_word(ir_.getPtrTy()));
    }
    for (const Symbol& size : kernel.sizes) define(size, next_word(ir_.getInt64Ty()));
    llvm::Value* scratch =
        ir_.CreateLoad(ir_.getPtrTy(), field(function.getArg(3), offsetof(abi::Worker, scratch)));
    for (const loop::Buffer& buffer : kernel.buffers) {
      if (buffer.kind == Kind::Scratch)
        arguments.push_back(ir_.CreatePtrAdd(scratch, emit(kernel.scratch_offset(&buffer))));
    }
    finish(ir_.CreateCall(&body, arguments));
  }
};

class HostProgram final : public Emitter {
 public:
  HostProgram(llvm::Function& function, const loop::Block& program, const Machine& machine)
      : Emitter(function, machine) {
    size_t most_arguments = 2;
    loop::visit(program, [&](const loop::Stmt& stmt) {
      most_arguments = std::max(most_arguments, stmt.arguments.size());
    });
    words_ = stack_memory(ir_.getInt64Ty(), static_cast<int64_t>(most_arguments));
    launch_ = stack_memory(ir_.getInt8Ty(), sizeof(abi::Launch));
    ir_.CreateStore(ir_.getInt64(sizeof(abi::Launch)), field(launch_, offsetof(abi::Launch, size)));
    ir_.CreateStore(words_, field(launch_, offsetof(abi::Launch, arguments)));
    emit(program);
    finish();
  }

 private:
  llvm::Value* word_at(llvm::Value* base, size_t offset) {
    return ir_.CreateLoad(ir_.getInt64Ty(), field(base, offset));
  }
  llvm::Value* pointer_at(llvm::Value* base, size_t offset) {
    return ir_.CreateLoad(ir_.getPtrTy(), field(base, offset));
  }

  llvm::Value* as_array(std::span<const Dim> values) {
    for (size_t i = 0; i < values.size(); ++i)
      ir_.CreateStore(emit(values[i]), field(words_, i * sizeof(abi::Word)));
    return words_;
  }

  llvm::Value* call_host(size_t offset, std::vector<llvm::Value*> arguments) {
    arguments.insert(arguments.begin(), function_.getArg(0));
    std::vector<llvm::Type*> types;
    for (const llvm::Value* argument : arguments) types.push_back(argument->getType());
    return ir_.CreateCall(llvm::FunctionType::get(ir_.getInt64Ty(), types, false),
                          pointer_at(function_.getArg(0), offset), arguments);
  }

  llvm::Value* launch(std::span<const Dim> arguments) {
    constexpr std::array kFields = {
        offsetof(abi::Launch, kernel),        offsetof(abi::Launch, tasks),
        offsetof(abi::Launch, work),          offsetof(abi::Launch, scratch_bytes),
        offsetof(abi::Launch, first_message), offsetof(abi::Launch, step)};
    for (size_t i = 0; i < kFields.size(); ++i)
      ir_.CreateStore(emit(arguments[i]), field(launch_, kFields[i]));
    as_array(arguments.subspan(kFields.size()));
    return call_host(offsetof(abi::Host, launch), {launch_});
  }

  llvm::Value* result_of(loop::HostFunction function, std::span<const Dim> arguments) {
    using enum loop::HostFunction;
    const auto word_offset = [&](size_t i) { return arguments[i].constant_term() * sizeof(abi::Word); };
    const auto tensor = [&] { return pointer_at(function_.getArg(1), word_offset(0)); };
    switch (function) {
      case TensorData: return word_at(tensor(), offsetof(abi::TensorView, data));
      case TensorSize: return word_at(pointer_at(tensor(), offsetof(abi::TensorView, sizes)), word_offset(1));
      case Threads: return word_at(function_.getArg(0), offsetof(abi::Host, threads));
      case Allocate:
        return call_host(offsetof(abi::Host, allocate),
                         {emit(arguments[0]), emit(arguments[1]), emit(arguments[2])});
      case Poll: return call_host(offsetof(abi::Host, poll), {});
      case Draw: return call_host(offsetof(abi::Host, draw), {emit(arguments[0])});
      case AllReduce:
        return call_host(offsetof(abi::Host, all_reduce),
                         {emit(arguments[0]), emit(arguments[1]), emit(arguments[2]), emit(arguments[3])});
      case AllocateOutput:
        return call_host(offsetof(abi::Host, allocate_output),
                         {emit(arguments[0]), as_array(arguments.subspan(1))});
      case Read: return call_host(offsetof(abi::Host, read), {emit(arguments[0])});
      case Fail:
        return call_host(offsetof(abi::Host, fail), {emit(arguments[0]), as_array(arguments.subspan(1))});
      case Launch: break;
    }
    return launch(arguments);
  }

  void emit_call(const loop::Stmt& stmt) override {
    using enum loop::HostFunction;
    llvm::Value* result = result_of(stmt.function, stmt.arguments);
    if (stmt.function == Allocate || stmt.function == AllocateOutput)
      return_unless(ir_.CreateIsNotNull(result), 1);
    if (stmt.function == Launch || stmt.function == Poll || stmt.function == AllReduce)
      return_unless(ir_.CreateIsNull(result), 1);
    if (stmt.function == Fail) return_unless(ir_.getFalse(), 1);
    if (!stmt.symbol.is_constant()) define(stmt.symbol, result);
  }

  llvm::Value* words_;
  llvm::Value* launch_;
};

}  // namespace

void emit_kernel(llvm::Module& module, const std::string& name, const loop::Function& kernel,
                 const Machine& machine) {
  llvm::Type* pointer = llvm::PointerType::get(module.getContext(), 0);
  llvm::Type* word = llvm::Type::getInt64Ty(module.getContext());
  std::vector<llvm::Type*> parameters = {pointer, word, word, pointer};
  llvm::Function& entry = declare(module, name, parameters);
  for (const loop::Buffer& buffer : kernel.buffers) {
    if (buffer.kind != Kind::Local) parameters.push_back(pointer);
  }
  llvm::Function& body = declare(module, name + "_body", parameters, llvm::GlobalValue::InternalLinkage);
  const KernelBody body_emitter(body, kernel, machine);
  const KernelEntry entry_emitter(entry, body, kernel, machine);
}

void emit_host_program(llvm::Module& module, const loop::Block& program, const Machine& machine) {
  llvm::Type* pointer = llvm::PointerType::get(module.getContext(), 0);
  const HostProgram emitter(declare(module, abi::kEntrySymbol, {pointer, pointer}), program, machine);
}

}  // namespace supple::cpu
