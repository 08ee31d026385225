// Does to an emitted library what a server may: loads it, waits for a signal, unloads it, and loads the file
// that took its place. Prints one result of each.
#define _POSIX_C_SOURCE 200809L  // NOLINT(bugprone-reserved-identifier)
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <supple/supple.h>
#include <unistd.h>

#define FUNCTION(name) ((__typeof__(&(name)))dlsym(library, #name))

supple_status it_load(int threads, unsigned flags, supple_model** model);
static void* library;
static supple_model* model;

/// The thread's cancellation must wait until the library has returned.
static void* load_while_cancelled(void* path) {
  pthread_cancel(pthread_self());
  FUNCTION(supple_model_load)(path, 0, 0, &model);
  FUNCTION(it_load)(3, 0, &model);
  return NULL;
}

static void serve(char* path) {
  library = dlopen(path, RTLD_NOW);
  pthread_t loader;
  pthread_create(&loader, NULL, load_while_cancelled, path);
  pthread_join(loader, NULL);
  float value = 3;
  const supple_tensor x = {.data = &value, .dtype = SUPPLE_FLOAT32, .rank = 1, .shape = {1}};
  float result = 0;
  supple_tensor y = {.data = &result, .bytes = sizeof result};
  FUNCTION(supple_run_into)(model, &x, 1, &y, 1);
  printf("%g ", result);

  sigset_t signals;
  int received = 0;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  kill(getpid(), SIGTERM);
  sigwait(&signals, &received);

  FUNCTION(supple_model_free)(model);
  dlclose(library);
}

int main(int count, char** words) {
  if (count != 3) return 1;
  serve(words[1]);
  rename(words[2], words[1]);
  serve(words[1]);
  return 0;
}
