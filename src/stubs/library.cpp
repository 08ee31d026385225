// The stub of an emitted library.
#include "abi/stub.h"
#include "stubs/embedded.h"
#include "supple/supple.h"

extern "C" supple_status load_embedded(int threads, unsigned flags,
                                       supple_model** model) asm(SUPPLE_STUB_NAME);

supple_status load_embedded(int threads, unsigned flags, supple_model** model) {
  const supple::Bytes bytes = supple::embedded_model();
  // Where a program links several libraries, the dynamic linker binds this, like every call of the program's,
  // to the first one's runtime. So they share one pool of threads, and their handles are of one release.
  return supple_model_load_memory(bytes.data(), bytes.size(), threads, flags, model);
}
