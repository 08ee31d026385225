// Prints how often the first twenty calls of a model allocate, and how often twenty more do. Each open size
// of its inputs is the second argument, and their elements are zeros.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#include <stdio.h>
#include <stdlib.h>
#include <supple/supple.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kMostTensors = 8, kRoom = 1 << 24, kWarmCalls = 20 };

static long allocations;

// Each takes the place of the C library's, for the runtime too.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-*,performance-no-int-to-ptr)
void* __libc_memalign(size_t alignment, size_t bytes);
void* aligned_alloc(size_t alignment, size_t bytes) {
  __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
  return __libc_memalign(alignment, bytes);
}
void* malloc(size_t bytes) { return aligned_alloc(16, bytes); }
void* mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED);
  return (void*)syscall(SYS_mmap, address, bytes, protection, flags, file, offset);
}
// NOLINTEND(bugprone-reserved-identifier,readability-*,performance-no-int-to-ptr)

int main(int count, char** words) {
  static supple_tensor inputs[kMostTensors];
  static supple_tensor outputs[kMostTensors];
  supple_model* model = NULL;
  supple_state* state = NULL;
  const supple_info* info = NULL;
  if (count != 3 || supple_model_load(words[1], 2, 0, &model) != SUPPLE_OK) return 1;
  supple_model_info(model, &info);
  const long size = strtol(words[2], NULL, 10);
  if (info->state_count > 0) supple_state_new(model, 0, NULL, NULL, 0, &state);
  for (size_t i = 0; i < info->input_count; ++i) {
    const supple_spec* spec = info->inputs[i];
    inputs[i] = (supple_tensor){.data = calloc(1, kRoom), .dtype = spec->dtype, .rank = spec->rank};
    for (int axis = 0; axis < spec->rank; ++axis)
      inputs[i].shape[axis] = spec->shape[axis] < 0 ? size : spec->shape[axis];
  }
  for (size_t i = 0; i < info->output_count; ++i)
    outputs[i] = (supple_tensor){.data = malloc(kRoom), .bytes = kRoom};

  long first = 0;
  allocations = 0;
  for (int call = -kWarmCalls; call < kWarmCalls; ++call) {
    if (call == 0) {
      // So that a cache meets the same sizes again. A state of another kind refuses.
      supple_state_truncate(state, 0);
      first = allocations;
      allocations = 0;
    }
    const supple_status status =
        state ? supple_state_run_into(state, inputs, info->input_count, outputs, info->output_count)
              : supple_run_into(model, inputs, info->input_count, outputs, info->output_count);
    if (status != SUPPLE_OK) return fputs(supple_last_error(), stderr);
  }
  printf("%ld %ld\n", first, allocations);
  return 0;
}
