/* Supple's runtime: loads a compiled model and runs it. C99, and C++.
 *
 * Every function that can fail returns a status, and `supple_last_error` then says why. None aborts or
 * throws. A model may be run by any number of threads at once; a state serves one call at a time.
 *
 * A compiled model is native code. Load only one that you would run as a program. */
#ifndef SUPPLE_SUPPLE_H
#define SUPPLE_SUPPLE_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(modernize-*,performance-enum-size,readability-identifier-naming): this is C. */
#ifdef __cplusplus
extern "C" {
#endif

/* Rises whenever this header gains something. Nothing in it is ever changed or removed. */
#define SUPPLE_API_VERSION 2

typedef enum supple_status {
  SUPPLE_OK = 0,
  SUPPLE_MODEL_ERROR = 1,      /* The model cannot be read, or is damaged. */
  SUPPLE_UNSUPPORTED = 2,      /* The model needs something that this release lacks. */
  SUPPLE_INPUT_ERROR = 3,      /* An argument is wrong. */
  SUPPLE_DEVICE_ERROR = 4,     /* No device here can run the code, or there is no memory. */
  SUPPLE_BUFFER_TOO_SMALL = 5, /* An output does not fit in the memory that was given for it. */
  SUPPLE_INTERNAL_ERROR = 6    /* A bug in Supple. */
} supple_status;

/* The message of this thread's last failure, as UTF-8. It lasts until the thread's next failure. */
const char* supple_last_error(void);

/* The release, such as "0.1.0". */
const char* supple_version(void);

/* ---- Tensors ---- */

/* One of the constants below. A bool is a byte that holds 0 or 1. From SUPPLE_INT4 on, each element lies in
 * the low bits of a byte of its own. */
typedef int32_t supple_dtype;
enum {
  SUPPLE_BOOL = 0,
  SUPPLE_INT8 = 1,
  SUPPLE_INT16 = 2,
  SUPPLE_INT32 = 3,
  SUPPLE_INT64 = 4,
  SUPPLE_UINT8 = 5,
  SUPPLE_UINT16 = 6,
  SUPPLE_UINT32 = 7,
  SUPPLE_UINT64 = 8,
  SUPPLE_FLOAT16 = 9,
  SUPPLE_BFLOAT16 = 10,
  SUPPLE_FLOAT32 = 11,
  SUPPLE_FLOAT64 = 12,
  SUPPLE_INT4 = 13,
  SUPPLE_UINT4 = 14,
  SUPPLE_INT2 = 15,
  SUPPLE_UINT2 = 16,
  SUPPLE_FLOAT8_E4M3FN = 17,
  SUPPLE_FLOAT8_E4M3FNUZ = 18,
  SUPPLE_FLOAT8_E5M2 = 19,
  SUPPLE_FLOAT8_E5M2FNUZ = 20,
  SUPPLE_FLOAT8_E8M0FNU = 21,
  SUPPLE_FLOAT6_E2M3FN = 22,
  SUPPLE_FLOAT6_E3M2FN = 23,
  SUPPLE_FLOAT4_E2M1FN = 24
};

/* NumPy's name for a dtype, or NULL if it is none. */
const char* supple_dtype_name(supple_dtype dtype);
/* The bytes in one element, or 0 if it is no dtype. */
size_t supple_dtype_size(supple_dtype dtype);

enum { SUPPLE_MAX_RANK = 64, SUPPLE_UNKNOWN_SIZE = -1 };

/* The memory of CUDA device `n`, in its primary context. */
#define SUPPLE_CUDA(n) (((int64_t)2 << 32) + (n))

/* An array. Start from zeros, and set what applies:
 *
 *     supple_tensor ids = {.data = tokens, .dtype = SUPPLE_INT64, .rank = 2, .shape = {1, count}};
 */
typedef struct supple_tensor {
  /* A call never writes to an input. */
  void* data;
  /* The room at `data`. An input may leave it 0; otherwise a dense one is checked against it. */
  size_t bytes;
  supple_dtype dtype;
  int32_t rank;
  int64_t shape[SUPPLE_MAX_RANK];
  /* In elements, or NULL for row-major. An input that is not row-major, or not aligned, is copied. */
  const int64_t* strides;
  /* 0 for the CPU's memory, or SUPPLE_CUDA(n). A tensor on a GPU must be row-major. */
  int64_t device;
  /* Set in a tensor that Supple returned, which `supple_tensor_release` then frees. */
  void* owner;
  /* Zeros. */
  int64_t reserved[4];
} supple_tensor;

/* The bytes that a tensor of this dtype and shape takes when it is row-major. */
supple_status supple_tensor_bytes(const supple_tensor* tensor, size_t* bytes);

/* Frees the memory of a returned tensor, and zeroes the struct. Any other, or NULL, is left alone. */
void supple_tensor_release(supple_tensor* tensor);

/* Describes the memory of a DLPack `DLTensor`, such as `&managed->dl_tensor`, which must outlive `tensor`.
 * Nothing is copied. */
supple_status supple_tensor_from_dlpack(const void* dl_tensor, supple_tensor* tensor);

/* Hands a returned tensor over to DLPack, whose deleter then frees it, and zeroes the struct. */
struct DLManagedTensor;
supple_status supple_tensor_to_dlpack(supple_tensor* tensor, struct DLManagedTensor** managed);

/* ---- Models ---- */

typedef struct supple_model supple_model;

/* Flags for loading. */
enum {
  /* Copies the model into memory of the process's own. Otherwise the weights stay where they are, and
   * processes that load one file share them: so replace the file by renaming, and never write into it. */
  SUPPLE_LOAD_COPY = 1,
  /* Does not read the weights to compare them with their checksums. All else is still compared. */
  SUPPLE_LOAD_UNCHECKED = 2
};

/* Loads the best code in a .supple file that this CPU can run, or if all its code is for GPUs, the first GPU.
 * `threads` is the most for one call; 0 means every CPU that the process may use. On failure `*model` is
 * NULL. */
supple_status supple_model_load(const char* path, int threads, unsigned flags, supple_model** model);

/* The same for the bytes of such a file. Without SUPPLE_LOAD_COPY they must outlive the model and its states.
 */
supple_status supple_model_load_memory(const void* data, size_t bytes, int threads, unsigned flags,
                                       supple_model** model);

/* The same two for a `device`: "cpu", "cuda[:N]", "opencl[:N]", or "auto" for the fastest at each size. */
supple_status supple_model_load_on(const char* device, const char* path, int threads, unsigned flags,
                                   supple_model** model);
supple_status supple_model_load_memory_on(const char* device, const void* data, size_t bytes, int threads,
                                          unsigned flags, supple_model** model);

/* Returned tensors and states outlive their model. NULL is left alone. */
void supple_model_free(supple_model* model);

/* An input or an output. Its pointers last as long as the model. */
typedef struct supple_spec {
  const char* name;
  supple_dtype dtype;
  int32_t rank;
  /* SUPPLE_UNKNOWN_SIZE where a size is not fixed. */
  const int64_t* shape;
  /* The name or formula of each size that is not fixed, and NULL for the others. */
  const char* const* size_names;
} supple_spec;

/* What a model is. Its pointers last as long as the model. */
typedef struct supple_info {
  /* In the order of a call. */
  const supple_spec* const* inputs;
  size_t input_count;
  /* A sequence `s` is `s[0]`, `s[1]`... or, if a call decides its length, `s` with the padded items along a
   * first axis and `s.shapes`. */
  const supple_spec* const* outputs;
  size_t output_count;
  /* The tensors of a state. A model that has any is run through one. */
  const supple_spec* const* state;
  size_t state_count;
  /* The target whose code was chosen, such as "x86-64-v3". */
  const char* target;
  int threads;
  /* Where it runs, such as "cuda:0", or "auto" if it chooses for each call. */
  const char* device;
} supple_info;

supple_status supple_model_info(const supple_model* model, const supple_info** info);

/* The position of an input or an output, by name. */
supple_status supple_model_find_input(const supple_model* model, const char* name, size_t* position);
supple_status supple_model_find_output(const supple_model* model, const char* name, size_t* position);

/* ---- Calls. Each takes every input and every output, in order. ---- */

/* Overwrites `outputs` with new tensors in the CPU's memory, each of which needs `supple_tensor_release`. On
 * failure there is nothing to release. */
supple_status supple_run(const supple_model* model, const supple_tensor* inputs, size_t input_count,
                         supple_tensor* outputs, size_t output_count);

/* Writes each output at its `data`, which has room for `bytes`, and sets its dtype, rank and shape. That room
 * must be aligned for its elements, and overlap no input or other output. Any strides must be row-major.
 *
 * Once a call with the same sizes has run, this allocates nothing, unless an input must be copied. After
 * SUPPLE_BUFFER_TOO_SMALL, the output that the message names has its shape. After any failure the elements
 * are unspecified. */
supple_status supple_run_into(const supple_model* model, const supple_tensor* inputs, size_t input_count,
                              supple_tensor* outputs, size_t output_count);

/* The same, for a model on CUDA, after the work that a CUDA stream has so far. NULL is the default stream,
 * which the other calls follow too. If every tensor is on the GPU, this may return before the stream has
 * written the outputs. */
supple_status supple_run_on_stream(const supple_model* model, const supple_tensor* inputs, size_t input_count,
                                   supple_tensor* outputs, size_t output_count, void* stream);

/* Sets the dtype, rank and shape of each output, and nothing else, from those of the inputs. It reads no
 * elements, so a size that depends on them is SUPPLE_UNKNOWN_SIZE. */
supple_status supple_output_shapes(const supple_model* model, const supple_tensor* inputs, size_t input_count,
                                   supple_tensor* outputs, size_t output_count);

/* ---- States: what one sequence carries from call to call, such as a KV cache. ----
 * A function that fails leaves the state's contents as they were. */

typedef struct supple_state supple_state;

/* `capacity` is the length to make room for at once; the room doubles whenever it runs out. `names` and
 * `values` are `count` tensors to start from, which are copied. The others start empty, or as zeros. */
supple_status supple_state_new(const supple_model* model, int64_t capacity, const char* const* names,
                               const supple_tensor* values, size_t count, supple_state** state);
supple_status supple_state_copy(const supple_state* state, supple_state** copy);
/* NULL is left alone. */
void supple_state_free(supple_state* state);

/* As the calls above. The first two advance the state. */
supple_status supple_state_run(supple_state* state, const supple_tensor* inputs, size_t input_count,
                               supple_tensor* outputs, size_t output_count);
supple_status supple_state_run_into(supple_state* state, const supple_tensor* inputs, size_t input_count,
                                    supple_tensor* outputs, size_t output_count);
supple_status supple_state_output_shapes(const supple_state* state, const supple_tensor* inputs,
                                         size_t input_count, supple_tensor* outputs, size_t output_count);

/* How many positions the caches hold. */
supple_status supple_state_length(const supple_state* state, int64_t* length);
/* Returns a copy of one tensor, which needs `supple_tensor_release`. */
supple_status supple_state_read(const supple_state* state, const char* name, supple_tensor* value);
/* Empties the state for a new sequence, of any batch size. */
supple_status supple_state_reset(supple_state* state);
/* Forgets all but the first `length` positions. */
supple_status supple_state_truncate(supple_state* state, int64_t length);
/* Keeps these rows of the batch, in this order. A row may repeat, as in beam search. */
supple_status supple_state_select(supple_state* state, const int64_t* rows, size_t count);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size,readability-identifier-naming) */

#endif
