#pragma once

#include <gmock/gmock.h>

#include "supple/supple.hpp"
#include "support/stored_models.h"

namespace supple::test {

inline api::Model load_copy(const std::string& file, int threads = 0) {
  supple_model* model = nullptr;
  check(supple_model_load_memory(file.data(), file.size(), threads, SUPPLE_LOAD_COPY, &model));
  return api::Model(model);
}

inline const api::Model& affine() {
  static const api::Model model = load_copy(stored_model(kAffine));
  return model;
}

inline const api::Model& accumulator() {
  static const api::Model model = load_copy(stored_model(kAccumulator, {"host"}, /*has_state=*/true));
  return model;
}

inline std::vector<float> floats_of(const api::Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

/// Whether a function failed in that way, with a message that holds `text`.
inline testing::AssertionResult fails(supple_status status, const std::string& text,
                                      supple_status expected = SUPPLE_INPUT_ERROR) {
  if (status == expected && std::string(supple_last_error()).find(text) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << status << ": " << supple_last_error();
}

}  // namespace supple::test
