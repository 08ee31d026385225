// Prints the seconds that one call of a model takes from C: into the caller's buffer, and into a returned
// one. The model takes one float32 vector, and gives one.
#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier)
#include <stdio.h>
#include <supple/supple.h>
#include <time.h>

enum { kCalls = 200000, kLength = 8 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (1e-9 * (double)time.tv_nsec);
}

int main(int count, char** words) {
  supple_model* model = NULL;
  if (count != 2 || supple_model_load(words[1], 0, 0, &model) != SUPPLE_OK) return 1;
  float values[kLength] = {0};
  float results[kLength];
  const supple_tensor x = {.data = values, .dtype = SUPPLE_FLOAT32, .rank = 1, .shape = {kLength}};
  supple_tensor y = {.data = results, .bytes = sizeof results};

  const double start = now();
  for (int call = 0; call < kCalls; ++call) {
    if (supple_run_into(model, &x, 1, &y, 1) != SUPPLE_OK) return 1;
  }
  const double middle = now();
  for (int call = 0; call < kCalls; ++call) {
    if (supple_run(model, &x, 1, &y, 1) != SUPPLE_OK) return 1;
    supple_tensor_release(&y);
  }
  printf("%g %g\n", (middle - start) / kCalls, (now() - middle) / kCalls);
  return 0;
}
