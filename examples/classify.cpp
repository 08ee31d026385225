// Prints the likeliest classes of an image, by a compiled ImageNet classifier such as ResNet-18.
//
//     supple compile resnet18.onnx -o resnet18.supple
//     convert photo.jpg -resize 256x256^ -gravity center -extent 224x224 photo.ppm
//     classify resnet18.supple photo.ppm [labels.txt]
//
// The image keeps its size, since the compiled model takes any that its source does.
#include <supple/supple.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <limits>
#include <numeric>

namespace {

constexpr size_t kShown = 5;
constexpr std::int64_t kLongestSide = 16384;
constexpr std::array<float, 3> kMeans = {0.485F, 0.456F, 0.406F};
constexpr std::array<float, 3> kDeviations = {0.229F, 0.224F, 0.225F};

struct Image {
  std::int64_t width = 0;
  std::int64_t height = 0;
  /// Red, green and blue, one after the other, normalised as for ImageNet.
  std::vector<float> planes;
};

std::int64_t read_number(std::istream& file) {
  while ((file >> std::ws).peek() == '#') file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  std::int64_t number = 0;
  file >> number;
  return number;
}

Image read_ppm(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::string magic;
  file >> magic;
  Image image;
  image.width = read_number(file);
  image.height = read_number(file);
  if (magic != "P6" || read_number(file) != 255 || std::min(image.width, image.height) < 1 ||
      std::max(image.width, image.height) > kLongestSide) {
    throw std::runtime_error(path + " is not a binary PPM image with 8 bits a colour");
  }
  const std::int64_t pixels = image.width * image.height;
  std::vector<char> bytes(3 * pixels);
  if (!file.ignore().read(bytes.data(), 3 * pixels)) throw std::runtime_error(path + " is cut short");
  for (size_t colour = 0; colour < 3; ++colour) {
    for (size_t at = colour; at < bytes.size(); at += 3) {
      const float value = static_cast<float>(static_cast<unsigned char>(bytes[at])) / 255;
      image.planes.push_back((value - kMeans[colour]) / kDeviations[colour]);
    }
  }
  return image;
}

std::vector<std::string> read_lines(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line.substr(0, line.find('\r')));
  return lines;
}

void print_likeliest(const supple::Tensor& logits, const std::vector<std::string>& labels) {
  const auto* scores = logits.data<float>();
  std::vector<size_t> classes(logits.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, [&](size_t a, size_t b) { return scores[a] > scores[b]; });
  const auto weight = [&](size_t number) { return std::exp(scores[number] - scores[classes[0]]); };
  double total = 0;
  for (const size_t number : classes) total += weight(number);
  classes.resize(std::min(classes.size(), kShown));
  for (const size_t number : classes)
    std::printf("%4zu %7.3f%% %s\n", number, 100 * weight(number) / total,
                number < labels.size() ? labels[number].c_str() : "");
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count != 3 && count != 4)
      throw std::runtime_error("usage: classify MODEL.supple IMAGE.ppm [LABELS.txt]");
    const supple::Model model = supple::Model::load(words[1]);
    const Image image = read_ppm(words[2]);
    const supple::Tensor pixels(image.planes, {1, 3, image.height, image.width});
    print_likeliest(model.run({pixels}).at(0),
                    count == 4 ? read_lines(words[3]) : std::vector<std::string>());
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "classify: " << error.what() << "\n";
    return 1;
  }
}
