#include "abi/bundle.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "driver/compile.h"
#include "graph/text.h"
#include "runtime/code.h"
#include "runtime/module.h"
#include "support/stored_models.h"
#include "support/tensors.h"

namespace supple::test {
namespace {

using testing::HasSubstr;

void load(std::string_view file) { const Module module(open_bundle(std::as_bytes(std::span(file)), "it")); }

Artifact with_weight(const Tensor& weight) {
  Artifact artifact = compile(*parse_graph(kAffine)).artifact;
  artifact.constants.push_back(weight);
  return artifact;
}

TEST(Bundle, EveryChangedByteIsAnError) {
  std::string file = stored_model(kAffine);
  load(file);
  for (size_t at = 0; at < file.size(); ++at) {
    const auto bit = static_cast<char>(1 << (at % 8));
    file[at] = static_cast<char>(file[at] ^ bit);
    EXPECT_THROW(load(file), Error) << at;
    file[at] = static_cast<char>(file[at] ^ bit);
  }
}

TEST(Bundle, EveryOtherLengthIsAnError) {
  const std::string file = stored_model(kAffine);
  for (size_t size = 0; size < file.size(); ++size)
    EXPECT_THAT(message_of<ModelError>([&] { load(std::string_view(file).substr(0, size)); }),
                HasSubstr("cut short"));
  EXPECT_THAT(message_of<ModelError>([&] { load(file + "\n"); }), HasSubstr("goes on past its end"));
}

TEST(Bundle, ANewerFormatSaysSo) {
  std::string file = stored_model(kAffine);
  file[8] = kFormatVersion + 1;
  EXPECT_THAT(message_of<UnsupportedError>([&] { load(file); }), HasSubstr("use a newer Supple"));
}

TEST(Bundle, TargetsShareEqualWeightsAndCheckOnlyTheirOwn) {
  const Tensor weight = counting(DType::I64, {400'000});
  const Tensor other = counting(DType::F64, {800'000});
  const Bundle written({with_weight(weight), with_weight(weight.copy()), with_weight(other)});
  const std::shared_ptr<Storage> file = join_bytes(written.encode(2).pieces);
  EXPECT_LT(file->size(), weight.bytes() + other.bytes() + 100'000);

  const Bundle read = Bundle::read(file, "it");
  const std::vector<Artifact>& artifacts = read.artifacts();
  EXPECT_EQ(artifacts[0].constants.back().data(), artifacts[1].constants.back().data());
  EXPECT_TRUE(std::ranges::equal(artifacts[2].constants.back().contents(), other.contents()));
  artifacts[2].constants.back().set(799'999, Scalar::of_real(-5));
  read.check_weights(artifacts[0], 2);
  EXPECT_THROW(read.check_weights(artifacts[2], 2), ModelError);
  EXPECT_THROW(read.encode(2), ModelError);
}

TEST(Bundle, TheLoaderTakesTheMostThatTheCpuHas) {
  const Artifact host = compile(*parse_graph(kAffine)).artifact;
  std::vector artifacts(4, host);
  artifacts[0].features.clear();
  artifacts[1].features.emplace_back("telepathy");
  artifacts[3].architecture = "z80";
  artifacts[3].features.insert(artifacts[3].features.end(), host.features.begin(), host.features.end());
  EXPECT_EQ(&choose_artifact(artifacts), &artifacts[2]);
  EXPECT_THAT(message_of<DeviceError>([&] { choose_artifact({&artifacts[1], 1}); }),
              HasSubstr("needs telepathy"));
  EXPECT_THAT(message_of<DeviceError>([&] { choose_artifact({&artifacts[3], 1}); }),
              HasSubstr("compiled for z80"));
}

}  // namespace
}  // namespace supple::test
