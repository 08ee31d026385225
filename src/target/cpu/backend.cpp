#include "target/cpu/backend.h"

#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "target/cpu/cpu.h"

namespace supple::cpu {
namespace {

/// Loops arrive tiled, unrolled and vectorised, so little is left to do; the full pipeline is no faster.
constexpr const char* kPipeline =
    "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(licm),"
    "simplifycfg,adce)";

void register_targets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

/// The lane that a constant mask selects, if it selects exactly one.
std::optional<unsigned> only_lane(const llvm::Value* mask) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(mask);
  if (constant == nullptr) return std::nullopt;
  std::vector<unsigned> selected;
  for (unsigned lane = 0; lane < llvm::cast<llvm::FixedVectorType>(mask->getType())->getNumElements();
       ++lane) {
    if (!constant->getAggregateElement(lane)->isNullValue()) selected.push_back(lane);
  }
  return selected.size() == 1 ? std::optional(selected.front()) : std::nullopt;
}

/// Makes each masked store of a single lane a scalar store. LLVM 22 would too, but on AVX-512 it first merges
/// a truncation into the store, and then writes the whole untruncated element over its neighbours.
void scalarize_single_lane_stores(llvm::Function& function) {
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* store = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (store == nullptr || store->getIntrinsicID() != llvm::Intrinsic::masked_store) continue;
    const std::optional<unsigned> lane = only_lane(store->getArgOperand(2));
    if (!lane) continue;
    llvm::IRBuilder<> ir(store);
    llvm::Value* element = ir.CreateExtractElement(store->getArgOperand(0), *lane);
    ir.CreateStore(element, ir.CreateConstGEP1_32(element->getType(), store->getArgOperand(1), *lane));
    store->eraseFromParent();
  }
}

/// Gives each load under a variable mask AVX's own instruction. Where LLVM 22 finds out late that a mask, or
/// the half of it for one register, is empty, it otherwise loads the whole vector.
void pin_masked_loads(llvm::Function& function) {
  constexpr unsigned kRegisterBits = 256;
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
    auto* load = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
    if (load == nullptr || load->getIntrinsicID() != llvm::Intrinsic::masked_load) continue;
    llvm::Value* mask = load->getArgOperand(1);
    auto* type = llvm::cast<llvm::FixedVectorType>(load->getType());
    const unsigned bits = type->getScalarSizeInBits();
    const unsigned lanes = kRegisterBits / bits;
    if (llvm::isa<llvm::Constant>(mask) || bits < 32 || type->getNumElements() % lanes != 0) continue;
    llvm::IRBuilder<> ir(load);
    const auto id =
        bits == 32 ? llvm::Intrinsic::x86_avx_maskload_ps_256 : llvm::Intrinsic::x86_avx_maskload_pd_256;
    std::vector<llvm::Value*> parts;
    for (unsigned first = 0; first < type->getNumElements(); first += lanes) {
      llvm::Value* own = ir.CreateShuffleVector(mask, llvm::createSequentialMask(first, lanes, 0));
      parts.push_back(ir.CreateIntrinsic(
          id, {ir.CreateConstGEP1_32(type->getElementType(), load->getArgOperand(0), first),
               ir.CreateSExt(own, own->getType()->getWithNewBitWidth(bits))}));
    }
    llvm::Value* loaded =
        ir.CreateBitCast(parts.size() == 1 ? parts[0] : llvm::concatenateVectors(ir, parts), type);
    auto* rest = llvm::dyn_cast<llvm::Constant>(load->getArgOperand(2));
    const bool is_zero = rest != nullptr && (rest->isNullValue() || llvm::isa<llvm::UndefValue>(rest));
    load->replaceAllUsesWith(is_zero ? loaded : ir.CreateSelect(mask, loaded, load->getArgOperand(2)));
    load->eraseFromParent();
  }
}

/// Hides each quotient by a variable from strength reduction, which would otherwise divide again in every
/// step of a loop whose count comes from one.
void hide_quotients(llvm::Function& function) {
  for (llvm::Instruction& quotient : llvm::make_early_inc_range(llvm::instructions(function))) {
    if (quotient.getOpcode() != llvm::Instruction::UDiv || llvm::isa<llvm::Constant>(quotient.getOperand(1)))
      continue;
    llvm::Value* hidden = llvm::IRBuilder<>(quotient.getNextNode()).CreateFreeze(&quotient);
    quotient.replaceUsesWithIf(hidden, [&](const llvm::Use& use) { return use.getUser() != hidden; });
  }
}

}  // namespace

std::string tuning_of(const Machine& machine) {
  return machine.is_host ? llvm::sys::getHostCPUName().str() : "generic";
}

Backend::Backend(const Machine& machine, bool optimizes)
    : tuning_(tuning_of(machine)),
      optimizes_(optimizes),
      has_only_avx_(machine.architecture == "x86-64" && machine.vector_bytes == 32) {
  register_targets();
  const bool is_x86 = machine.architecture == "x86-64";
  const llvm::Triple triple(is_x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu");
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  SUPPLE_CHECK(target != nullptr, error);
  const std::string features =
      join(machine.features, [](const std::string& feature) { return "+" + feature; }, ",");
  target_.reset(
      target->createTargetMachine(triple, is_x86 ? "x86-64" : "generic", features, {}, llvm::Reloc::PIC_, {},
                                  optimizes ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None));
}

Backend::~Backend() = default;

void Backend::adopt(llvm::Module& module) const {
  module.setTargetTriple(target_->getTargetTriple());
  module.setDataLayout(target_->createDataLayout());
}

void Backend::optimize(llvm::Module& module) const {
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    function.addFnAttr("no-builtins");
    function.addFnAttr("no-jump-tables", "true");
    function.addFnAttr("tune-cpu", tuning_);
    // Or LLVM would split 512-bit vectors in two on the CPUs that it thinks prefer that.
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("min-legal-vector-width", "512");
  }
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  SUPPLE_CHECK(!llvm::verifyModule(module, &stream), problems);
  if (!optimizes_) return;
  // The C interface to the pass builder spares this file twenty seconds of headers.
  const std::unique_ptr<LLVMOpaquePassBuilderOptions, void (*)(LLVMPassBuilderOptionsRef)> options(
      LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), kPipeline,
                                     reinterpret_cast<LLVMTargetMachineRef>(target_.get()), options.get());
  SUPPLE_CHECK(error == nullptr, llvm::toString(llvm::unwrap(error)));
  for (llvm::Function& function : module) {
    scalarize_single_lane_stores(function);
    if (has_only_avx_) pin_masked_loads(function);
    hide_quotients(function);
  }
}

std::string Backend::compile(llvm::Module& module, bool as_assembly) const {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  const auto kind = as_assembly ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  SUPPLE_CHECK(!target_->addPassesToEmitFile(passes, stream, nullptr, kind), "the target cannot emit code");
  passes.run(module);
  return bytes.str().str();
}

}  // namespace supple::cpu
