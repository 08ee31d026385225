#pragma once

#include <deque>

#include "api/status.h"
#include "runtime/module.h"
#include "runtime/state.h"

namespace supple::capi {

/// It differs between releases too, since a program may hold several runtimes, in emitted libraries.
consteval std::uint64_t tag_of(std::string_view kind) {
  std::uint64_t tag = 0;
  for (const std::string_view text : {kind, std::string_view(SUPPLE_VERSION)}) {
    for (const char letter : text) tag = (tag ^ letter) * 0x100000001b3;
  }
  return tag;
}

}  // namespace supple::capi

// What the C API's opaque pointers point to. Each starts with a tag, which catches a pointer of another kind.
// NOLINTBEGIN(readability-identifier-naming)

struct supple_model {
  static constexpr std::uint64_t kTag = supple::capi::tag_of("model");

  explicit supple_model(std::shared_ptr<const supple::Module> given);

  std::uint64_t tag = kTag;
  std::shared_ptr<const supple::Module> module;
  supple_info info = {};

 private:
  const supple_spec* const* describe(std::span<const supple::TensorSpec> specs);

  // What `info` points to.
  std::vector<supple::TensorSpec> state_inputs_;
  std::string device_;
  std::deque<supple_spec> specs_;
  std::deque<std::vector<const supple_spec*>> lists_;
  std::deque<supple::Integers> shapes_;
  std::deque<std::vector<const char*>> size_names_;
};

struct supple_state {
  static constexpr std::uint64_t kTag = supple::capi::tag_of("state");

  std::uint64_t tag = kTag;
  std::shared_ptr<const supple::Module> module;
  supple::State state;
};

// NOLINTEND(readability-identifier-naming)

namespace supple::capi {

template <typename Handle>
Handle& handle(Handle* pointer, const char* name) {
  if (required(pointer, name).tag == Handle::kTag) return *pointer;
  throw InputError(std::string("the argument `") + name + "` is not one that Supple " SUPPLE_VERSION " made");
}

}  // namespace supple::capi
