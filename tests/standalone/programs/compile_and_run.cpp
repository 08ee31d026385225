// Compiles the ONNX file that is its first argument, saves it as the second, and runs what it saved.
#include <supple/compiler.hpp>

#include <iostream>

int main(int /*count*/, char** words) {
  supple::CompileOptions options;
  options.targets = {"host", "aarch64"};
  options.shapes = {{"x", "2, columns"}};
  supple::save(supple::compile(words[1], options), words[2]);

  const supple::Model model = supple::Model::load(words[2]);
  const std::vector<float> x = {1, 2, 3, 4, 5, 6};
  const supple::Tensor y = model.run({supple::Tensor(x, {2, 3})}).at(0);
  for (size_t i = 0; i < y.size(); ++i) std::cout << y.data<float>()[i] << " ";
  try {
    model.run({supple::Tensor(x, {3, 2})});
  } catch (const supple::Error& error) {
    std::cout << error.what();
  }
}
