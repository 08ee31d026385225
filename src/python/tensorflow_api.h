#pragma once

#include <cstdint>
#include <memory>

#include "base/shared_library.h"

// The part of TensorFlow's C interface for plugins that Supple uses. It is looked up in the library that the
// process has loaded, so Supple needs neither TensorFlow's headers nor a link against it.
namespace supple::python::tensorflow {

struct Status;
struct Tensor;
struct Context;
struct Construction;
struct Inference;
struct OpBuilder;
struct KernelBuilder;

/// Of `TF_Code`.
constexpr int kInvalidArgument = 3;
constexpr int kResourceExhausted = 8;
constexpr int kInternal = 13;

using Compute = void(void*, Context*);
using InferShapes = void(Inference*, Status*);

struct Api {
  SharedLibrary library;

  Imported<Status*()> new_status{library, "TF_NewStatus"};
  Imported<void(Status*)> delete_status{library, "TF_DeleteStatus"};
  Imported<void(Status*, int, const char*)> set_status{library, "TF_SetStatus"};
  Imported<int(const Status*)> status_code{library, "TF_GetCode"};
  Imported<const char*(const Status*)> status_message{library, "TF_Message"};

  Imported<void(Tensor*)> delete_tensor{library, "TF_DeleteTensor"};
  Imported<int(const Tensor*)> tensor_type{library, "TF_TensorType"};
  Imported<int(const Tensor*)> tensor_rank{library, "TF_NumDims"};
  Imported<std::int64_t(const Tensor*, int)> tensor_size{library, "TF_Dim"};
  Imported<void*(const Tensor*)> tensor_data{library, "TF_TensorData"};
  /// Null unless nothing else refers to the tensor's memory.
  Imported<Tensor*(Tensor*)> if_unshared{library, "TF_TensorMaybeMove"};

  Imported<int(Context*)> input_count{library, "TF_NumInputs"};
  Imported<void(Context*, int, Tensor**, Status*)> get_input{library, "TF_GetInput"};
  Imported<int(Context*, int)> output_type{library, "TF_ExpectedOutputDataType"};
  Imported<Tensor*(Context*, int, int, const std::int64_t*, int, size_t, Status*)> allocate_output{
      library, "TF_AllocateOutput"};
  Imported<void(Context*, Status*)> fail{library, "TF_OpKernelContext_Failure"};

  Imported<OpBuilder*(const char*)> new_op{library, "TF_NewOpDefinitionBuilder"};
  Imported<void(OpBuilder*, const char*)> add_attribute{library, "TF_OpDefinitionBuilderAddAttr"};
  Imported<void(OpBuilder*, const char*)> add_input{library, "TF_OpDefinitionBuilderAddInput"};
  Imported<void(OpBuilder*, const char*)> add_output{library, "TF_OpDefinitionBuilderAddOutput"};
  Imported<void(OpBuilder*, bool)> set_stateful{library, "TF_OpDefinitionBuilderSetIsStateful"};
  Imported<void(OpBuilder*, InferShapes*)> set_inference{library,
                                                         "TF_OpDefinitionBuilderSetShapeInferenceFunction"};
  Imported<InferShapes> infer_nothing{library, "TF_ShapeInferenceContextSetUnknownShape"};
  Imported<void(OpBuilder*, Status*)> register_op{library, "TF_RegisterOpDefinition"};

  Imported<KernelBuilder*(const char*, const char*, void* (*)(Construction*), Compute*, void (*)(void*))>
      new_kernel{library, "TF_NewKernelBuilder"};
  Imported<void(const char*, KernelBuilder*, Status*)> register_kernel{library, "TF_RegisterKernelBuilder"};
};

}  // namespace supple::python::tensorflow
