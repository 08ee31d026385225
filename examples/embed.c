// Embeds one sentence, given as token ids, with a compiled sentence transformer such as MiniLM.
//
//     supple compile model.onnx -o minilm.supple
//     embed minilm.supple 101 1996 4937 2003 6680 102
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <supple/supple.h>

enum { kMostTokens = 512, kMostTensors = 8 };

static void fail(const char* message) {
  fprintf(stderr, "embed: %s\n", message);
  exit(1);
}

static void check(supple_status status) {
  if (status != SUPPLE_OK) fail(supple_last_error());
}

/// Prints the mean of the tokens' vectors, scaled to a length of 1.
static void print_embedding(const supple_tensor* tokens) {
  if (tokens->dtype != SUPPLE_FLOAT32 || tokens->rank != 3)
    fail("the first output must hold a vector for each token");
  const int64_t length = tokens->shape[1];
  const int64_t width = tokens->shape[2];
  float* sums = tokens->data;
  double squares = 0;
  for (int64_t column = 0; column < width; ++column) {
    for (int64_t row = 1; row < length; ++row) sums[column] += sums[(row * width) + column];
    squares += (double)sums[column] * sums[column];
  }
  for (int64_t column = 0; column < width; ++column)
    printf("%.7g%c", sums[column] / sqrt(squares), column + 1 < width ? ' ' : '\n');
}

int main(int count, char** words) {
  const int length = count - 2;
  if (length < 1 || length > kMostTokens) fail("usage: embed MODEL.supple TOKEN_ID... (at most 512)");
  static int64_t ids[kMostTokens];
  static int64_t ones[kMostTokens];
  static int64_t zeros[kMostTokens];
  for (int i = 0; i < length; ++i) {
    char* end = NULL;
    ids[i] = strtoll(words[i + 2], &end, 10);
    if (end == words[i + 2] || *end != '\0') fail("each token id must be a whole number");
    ones[i] = 1;
  }

  supple_model* model = NULL;
  const supple_info* info = NULL;
  check(supple_model_load(words[1], /*threads=*/0, /*flags=*/0, &model));
  check(supple_model_info(model, &info));
  if (info->input_count > kMostTensors || info->output_count > kMostTensors)
    fail("this is no sentence transformer");

  supple_tensor inputs[kMostTensors];
  for (size_t i = 0; i < info->input_count; ++i) {
    inputs[i] = (supple_tensor){.data = ids, .dtype = SUPPLE_INT64, .rank = 2, .shape = {1, length}};
    if (strcmp(info->inputs[i]->name, "attention_mask") == 0) inputs[i].data = ones;
    if (strcmp(info->inputs[i]->name, "token_type_ids") == 0) inputs[i].data = zeros;
  }
  supple_tensor outputs[kMostTensors];
  check(supple_run(model, inputs, info->input_count, outputs, info->output_count));
  print_embedding(&outputs[0]);

  for (size_t i = 0; i < info->output_count; ++i) supple_tensor_release(&outputs[i]);
  supple_model_free(model);
  return 0;
}
