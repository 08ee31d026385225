#include "onnx/foreign_files.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "abi/bundle.h"

namespace supple::onnx {
namespace {

using namespace std::string_view_literals;

/// Every mark lies within this many bytes of the start.
constexpr size_t kHeadBytes = 1024;

bool has_at(std::string_view head, size_t offset, std::string_view mark) {
  return head.size() >= offset && head.substr(offset).starts_with(mark);
}

bool contains(std::string_view head, std::string_view mark) {
  return head.find(mark) != std::string_view::npos;
}

/// What follows a byte order mark and white space.
std::string_view trimmed(std::string_view head) {
  if (head.starts_with("\xEF\xBB\xBF")) head.remove_prefix(3);
  return head.substr(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
}

bool is_text(std::string_view head) {
  const auto is_printable = [](char byte) {
    return static_cast<std::uint8_t>(byte) >= ' ' || byte == '\t' || byte == '\r' || byte == '\n';
  };
  return !trimmed(head).empty() && std::ranges::all_of(head, is_printable);
}

bool is_lfs_pointer(std::string_view head) { return head.starts_with("version https://git-lfs."); }

bool is_web_page(std::string_view head) {
  std::string lower(trimmed(head));
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower.starts_with('<') && is_text(head) &&
         (contains(lower, "<!doctype html") || contains(lower, "<html") || lower.starts_with("<?xml"));
}

bool is_zip(std::string_view head) { return head.starts_with("PK\x03\x04"); }

bool is_pickle(std::string_view head) {
  return head.size() > 2 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
}

bool is_pytorch_checkpoint(std::string_view head) {
  // The older format starts with a pickled magic number.
  return (is_zip(head) && (contains(head, "/data.pkl") || contains(head, "/data/0"))) ||
         (is_pickle(head) && (contains(head, "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8") || contains(head, "torch")));
}

struct Kind {
  bool (*matches)(std::string_view head);
  std::string_view description;
};

/// The first row that matches counts.
constexpr auto kKinds = std::to_array<Kind>({
    {is_lfs_pointer, "a Git LFS pointer, not the file itself: fetch that with `git lfs pull`"},
    {is_web_page,
     "an HTML or XML page, so the download failed: use the link to the raw file (on Hugging Face, /resolve/ "
     "in place of /blob/), and log in if the model needs that"},
    {is_pytorch_checkpoint,
     "a PyTorch checkpoint: load it in PyTorch, and export the model with torch.onnx.export"},
    {is_zip,
     "a zip archive: unpack it, or if it is a PyTorch model, export that to ONNX. Only Python reads .keras "
     "files"},
    {is_pickle,
     "a Python pickle, such as a PyTorch checkpoint: export the model to ONNX from the library that saved "
     "it"},
    {[](std::string_view head) { return has_at(head, 4, "\0\0\0\0{"sv); },
     "a safetensors file, which holds weights but no graph: export the model to ONNX, as with `optimum-cli "
     "export onnx`"},
    {[](std::string_view head) { return head.starts_with(kArtifactMagic); },
     "a model that Supple has compiled: open it with supple.load, under a name that ends in .supple"},
    {[](std::string_view head) { return head.starts_with("\177ELF"); },
     "a program or a library: if Supple emitted it, run it or link it"},
    {[](std::string_view head) { return head.starts_with("GGUF"); },
     "a GGUF file, for llama.cpp: use an ONNX export of the same model"},
    {[](std::string_view head) { return has_at(head, 4, "ORTM"); },
     "an ORT-format model, which only ONNX Runtime reads: use the .onnx file that it was converted from"},
    {[](std::string_view head) { return has_at(head, 4, "TFL3"); },
     "a TFLite model: convert it to ONNX with `python -m tf2onnx.convert --tflite`"},
    {[](std::string_view head) { return head.starts_with("\x89HDF\r\n\x1a\n"); },
     "an HDF5 file, such as a Keras model: load it in Keras, and export the model to ONNX"},
    {[](std::string_view head) { return head.starts_with("\x1f\x8b\x08"); },
     "compressed with gzip: unpack it with gunzip, or with `tar xf` if it is an archive"},
    {[](std::string_view head) { return has_at(head, 257, "ustar"); },
     "a tar archive: unpack it with `tar xf`"},
    {[](std::string_view head) { return head.starts_with("\x93NUMPY"); },
     "a NumPy array: give the .onnx file instead"},
    {[](std::string_view head) { return is_text(head) && trimmed(head).find_first_of("{[") == 0; },
     "JSON, such as a configuration or a server's error message: give the .onnx file instead"},
    {is_text,
     "text, such as a server's error message: give the binary .onnx file, which onnx.save writes, instead"},
});

}  // namespace

std::optional<std::string> describe_foreign_file(std::string_view bytes) {
  for (const Kind& kind : kKinds) {
    if (kind.matches(bytes.substr(0, kHeadBytes))) return std::string(kind.description);
  }
  return std::nullopt;
}

bool is_failed_download(std::string_view bytes) {
  const std::string_view head = bytes.substr(0, kHeadBytes);
  return is_lfs_pointer(head) || is_web_page(head);
}

}  // namespace supple::onnx
