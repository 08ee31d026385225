#pragma once

#include <set>

#include "onnx/tensors.h"

namespace supple::onnx {

/// The contents of files of external data, by the locations that a model states.
using ExternalFiles = std::map<std::string, std::shared_ptr<Storage>>;

/// A parsed model, which any number of threads may import at once. Making one throws ModelError if the bytes
/// are neither a whole model nor the text of a kernel, which becomes a model of one node.
class Source {
 public:
  /// Maps a file. Its external data lies beside it.
  explicit Source(const std::filesystem::path& path, ExternalFiles files = {});
  /// A serialised model in memory. Its external data is among `files`, or else in `folder`.
  explicit Source(std::shared_ptr<Storage> bytes, ExternalFiles files = {},
                  const std::filesystem::path& folder = {});

  const proto::Model& model() const { return model_; }
  const std::shared_ptr<Storage>& bytes() const { return bytes_; }
  const ExternalFiles& files() const { return files_; }
  /// Whether an initializer that is also an input is only its default, as it has been since IR version 4.
  bool has_defaults() const;

  /// The initializer of the outermost graph that has that name, or null.
  const proto::Tensor* initializer(std::string_view name) const;

  /// The locations of its external data.
  std::set<std::string_view> locations() const;
  /// A loader of the model's tensors. This source must outlive it.
  TensorLoader loader() const;
  /// The same model in memory of its own, so that its files may change or go.
  Source detached() const;

 private:
  std::shared_ptr<Storage> bytes_;
  std::optional<std::filesystem::path> path_;
  ExternalFiles files_;
  proto::Model model_;
};

}  // namespace supple::onnx
