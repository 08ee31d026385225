#include "target/cpu/cpu.h"

#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "abi/abi.h"
#include "base/parallel.h"
#include "target/cpu/backend.h"
#include "target/cpu/emitter.h"
#include "target/cpu/linker.h"

namespace supple::cpu {

Code generate(const loop::Block& host, const std::vector<const loop::Function*>& kernels,
              const Machine& machine, int threads, Listing listing) {
  // Each function is a module of its own, so they compile in parallel. The host program is number 0.
  std::vector<std::string> objects(kernels.size() + 1);
  std::vector<std::string> listings(objects.size());
  for_each_in_parallel(objects.size(), threads, [&](size_t number) {
    const Backend backend(machine, number > 0);
    llvm::LLVMContext context;
    llvm::Module module("supple", context);
    backend.adopt(module);
    if (number == 0) {
      emit_host_program(module, host, machine);
    } else {
      emit_kernel(module, abi::kKernelSymbolPrefix + std::to_string(number - 1), *kernels[number - 1],
                  machine);
    }
    backend.optimize(module);
    if (listing == Listing::Llvm) llvm::raw_string_ostream(listings[number]) << module;
    if (listing == Listing::Assembly) listings[number] = backend.compile(*llvm::CloneModule(module), true);
    objects[number] = backend.compile(module, false);
  });
  Code code{link(objects), {}};
  for (const std::string& text : listings) code.listing += text;
  return code;
}

}  // namespace supple::cpu
