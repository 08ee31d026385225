// Runs the emitted library that HEADER and LOAD name, into buffers of just the sizes that it announces.
// Both files hold each tensor as its sizes and then its elements.
#include <stdio.h>
#include <stdlib.h>

#include HEADER

enum { kMostTensors = 16 };

static void check(supple_status status) {
  if (status == SUPPLE_OK) return;
  fprintf(stderr, "%s\n", supple_last_error());
  exit(2);
}

static void allocate(supple_tensor* tensor) {
  check(supple_tensor_bytes(tensor, &tensor->bytes));
  tensor->data = malloc(tensor->bytes);
}

int main(int count, char** words) {
  static supple_tensor inputs[kMostTensors];
  static supple_tensor outputs[kMostTensors];
  supple_model* model = NULL;
  const supple_info* info = NULL;
  check(LOAD(0, 0, &model));
  check(supple_model_info(model, &info));
  if (count != 3) return 1;

  FILE* file = fopen(words[1], "rb");
  for (size_t i = 0; i < info->input_count; ++i) {
    supple_tensor* input = &inputs[i];
    input->dtype = info->inputs[i]->dtype;
    input->rank = info->inputs[i]->rank;
    if (fread(input->shape, sizeof(int64_t), input->rank, file) != (size_t)input->rank) return 1;
    allocate(input);
    if (fread(input->data, 1, input->bytes, file) != input->bytes) return 1;
  }
  check(supple_output_shapes(model, inputs, info->input_count, outputs, info->output_count));
  for (size_t i = 0; i < info->output_count; ++i) allocate(&outputs[i]);
  check(supple_run_into(model, inputs, info->input_count, outputs, info->output_count));

  file = fopen(words[2], "wb");
  for (size_t i = 0; i < info->output_count; ++i) {
    fwrite(outputs[i].shape, sizeof(int64_t), outputs[i].rank, file);
    fwrite(outputs[i].data, 1, outputs[i].bytes, file);
  }
  return fclose(file);
}
