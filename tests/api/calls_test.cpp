// The public API, used as it should be.
#include <dlpack/dlpack.h>

#include <array>
#include <cstring>
#include <thread>

#include "api/loading.h"

namespace supple::test {
namespace {

using testing::ElementsAre;
using Shape = std::vector<std::int64_t>;

const std::vector<float> kSix = {1, 2, 3, 4, 5, 6};

TEST(Api, DescribesAModel) {
  const supple_info& info = affine().info();
  ASSERT_EQ(info.input_count, 1);
  ASSERT_EQ(info.output_count, 2);
  EXPECT_STREQ(info.outputs[1]->name, "sums");
  const supple_spec& x = *info.inputs[0];
  EXPECT_STREQ(supple_dtype_name(x.dtype), "float32");
  EXPECT_THAT(Shape(x.shape, x.shape + x.rank), ElementsAre(SUPPLE_UNKNOWN_SIZE, 3));
  EXPECT_STREQ(x.size_names[0], "rows");
  EXPECT_EQ(x.size_names[1], nullptr);
  size_t position = 0;
  check(supple_model_find_output(affine().get(), "sums", &position));
  EXPECT_EQ(position, 1);
  EXPECT_STREQ(accumulator().info().state[0]->name, "past");
}

TEST(Api, NamesTheDtypesOfCxx) {
  EXPECT_STREQ(supple_dtype_name(dtype_of<bool>()), "bool");
  EXPECT_STREQ(supple_dtype_name(dtype_of<std::int16_t>()), "int16");
  EXPECT_STREQ(supple_dtype_name(dtype_of<std::uint64_t>()), "uint64");
  EXPECT_STREQ(supple_dtype_name(dtype_of<const double>()), "float64");
  EXPECT_STREQ(supple_dtype_name(SUPPLE_UINT2), "uint2");
  EXPECT_STREQ(supple_dtype_name(SUPPLE_FLOAT8_E8M0FNU), "float8_e8m0fnu");
}

TEST(Api, ReturnedTensorsOutliveTheModel) {
  const auto outputs = load_copy(stored_model(kAffine)).run_named({{"x", Tensor(kSix, {2, 3})}});
  EXPECT_THAT(floats_of(outputs.at("y")), ElementsAre(12, 24, 36, 18, 30, 42));
  EXPECT_THAT(floats_of(outputs.at("sums")), ElementsAre(72, 90));
}

TEST(Api, FillsTheCallersBuffersAndNoMore) {
  const std::vector<float> y(7, -1);
  const std::vector<float> sums(3, -1);
  std::vector outputs = {Tensor(y), Tensor(sums)};
  affine().run_into({Tensor(kSix, {2, 3})}, outputs);
  EXPECT_THAT(outputs[0].shape(), ElementsAre(2, 3));
  EXPECT_THAT(y, ElementsAre(12, 24, 36, 18, 30, 42, -1));
  EXPECT_THAT(sums, ElementsAre(72, 90, -1));
}

TEST(Api, EmptyTensorsNeedNoMemory) {
  const supple_tensor x = Tensor(SUPPLE_FLOAT32, nullptr, 0, {0, 3}).raw();
  std::array<supple_tensor, 2> outputs = {};
  check(supple_run_into(affine().get(), &x, 1, outputs.data(), 2));
  EXPECT_THAT(Tensor(outputs[0]).shape(), ElementsAre(0, 3));
}

TEST(Api, CopiesAnInputThatIsStridedOrMisaligned) {
  supple_tensor x = Tensor(kSix, {2, 3}).raw();
  const std::array<std::int64_t, 2> columns_first = {1, 2};
  x.strides = columns_first.data();
  EXPECT_THAT(floats_of(affine().run({Tensor(x)})[0]), ElementsAre(12, 26, 40, 14, 28, 42));
  std::vector<char> shifted(25);
  std::memcpy(&shifted[1], kSix.data(), 24);
  EXPECT_THAT(floats_of(affine().run({Tensor(SUPPLE_FLOAT32, &shifted[1], 24, {2, 3})})[1]),
              ElementsAre(72, 90));
}

TEST(Api, TellsShapesWithoutData) {
  EXPECT_THAT(affine().output_shapes({Tensor(SUPPLE_FLOAT32, nullptr, 0, {1 << 30, 3})}),
              ElementsAre(Shape{1 << 30, 3}, Shape{1 << 30, 1}));
  EXPECT_THAT([] { affine().output_shapes({Tensor(SUPPLE_FLOAT32, nullptr, 0, {2, 4})}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("dimension 1 is 4")));
}

TEST(Api, ExchangesTensorsThroughDLPack) {
  std::array<std::int64_t, 2> shape = {1, 3};
  const DLTensor given = {
      const_cast<float*>(kSix.data()), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 12};
  supple_tensor x{};
  check(supple_tensor_from_dlpack(&given, &x));
  std::array<supple_tensor, 2> outputs = {};
  check(supple_run(affine().get(), &x, 1, outputs.data(), 2));
  supple_tensor_release(&outputs[1]);
  DLManagedTensor* managed = nullptr;
  check(supple_tensor_to_dlpack(outputs.data(), &managed));
  EXPECT_EQ(outputs[0].owner, nullptr);
  check(supple_tensor_from_dlpack(&managed->dl_tensor, &x));
  EXPECT_THAT(floats_of(Tensor(x)), ElementsAre(18, 30, 42));
  managed->deleter(managed);
}

TEST(Api, FillsADLPackTensor) {
  std::vector<float> y(3);
  const std::vector<float> sums(1);
  std::array<std::int64_t, 4> sizes = {1, 3, 3, 1};
  const DLTensor given = {y.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, sizes.data(), &sizes[2], 0};
  std::vector outputs = {Tensor::from_dlpack(&given), Tensor(sums)};
  affine().run_into({Tensor(kSix, {1, 3})}, outputs);
  EXPECT_THAT(y, ElementsAre(12, 24, 36));
}

TEST(Api, TheCxxTensorChecksAndOwnsOnce) {
  const std::vector<double> wide(6);
  std::vector outputs = {Tensor(wide), Tensor(wide)};
  EXPECT_THROW(affine().run_into({Tensor(kSix, {2, 3})}, outputs), Error);
  EXPECT_THROW(Tensor(kSix, {3, 3}), Error);
  outputs = affine().run({Tensor(kSix, {2, 3})});
  EXPECT_EQ(Tensor(outputs[1].raw()).size(), 2);
  EXPECT_THAT(floats_of(outputs[1]), ElementsAre(72, 90));
}

TEST(Api, AStateCarriesItsCache) {
  const State state = load_copy(stored_model(kAccumulator, {"host"}, /*has_state=*/true)).new_state();
  EXPECT_THAT(state.output_shapes({Tensor(kSix, {2, 3})}), ElementsAre(Shape{2, 1}));
  EXPECT_THAT(state.output_shapes({Tensor(SUPPLE_FLOAT32, nullptr, 0, {4096, 1 << 28})}),
              ElementsAre(Shape{4096, 1}));
  EXPECT_THAT(floats_of(state.run({Tensor(kSix, {2, 3})})[0]), ElementsAre(6, 15));
  const State earlier = state.copy();
  const std::vector<float> sums(2);
  std::vector outputs = {Tensor(sums)};
  // Past the first capacity.
  for (int call = 0; call < 40; ++call) state.run_into({Tensor(kSix, {2, 3})}, outputs);
  EXPECT_THAT(sums, ElementsAre(6 * 41, 15 * 41));
  EXPECT_EQ(state.length(), 123);
  EXPECT_EQ(earlier.length(), 3);
  state.truncate(2);
  state.select({1, 1, 0});
  EXPECT_THAT(floats_of(state.read("past")), ElementsAre(4, 5, 4, 5, 1, 2));
  state.reset();
  EXPECT_THAT(floats_of(state.run({Tensor(kSix, {1, 6})})[0]), ElementsAre(21));
}

TEST(Api, AStateStartsFromGivenValues) {
  const State state = accumulator().new_state(0, {{"past", Tensor(kSix, {1, 6})}});
  EXPECT_THAT(floats_of(state.run({Tensor(kSix, {1, 1})})[0]), ElementsAre(22));
}

TEST(Api, EachThreadHasItsOwnResultsAndMessage) {
  const api::Model model = load_copy(stored_model(kAffine), 3);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&model, caller] {
      const std::vector<float> x(3 * 20000, static_cast<float>(caller));
      const std::string name = "name" + std::to_string(caller);
      size_t position = 0;
      for (int call = 0; call < 20; ++call) {
        EXPECT_THAT(floats_of(model.run({Tensor(x, {20000, 3})})[1]), testing::Each(60 + (6 * caller)));
        EXPECT_TRUE(fails(supple_model_find_input(model.get(), name.c_str(), &position), name));
      }
    });
  }
}

}  // namespace
}  // namespace supple::test
