#include "training/checkpoint.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "training/safetensors.h"

namespace supple::training {
namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;
constexpr const char* kRecord = "supple";
constexpr const char* kChecksum = "supple.checksum";

constexpr auto kSettings = std::to_array<std::pair<const char*, double Optimizer::*>>({
    {"lr", &Optimizer::rate},
    {"momentum", &Optimizer::momentum},
    {"second_beta", &Optimizer::second_beta},
    {"eps", &Optimizer::epsilon},
    {"weight_decay", &Optimizer::weight_decay},
    {"dampening", &Optimizer::dampening},
});

/// The name of each slot in the file. JSON holds no bytes that are not UTF-8, so those are escaped.
std::vector<std::string> keys_of(std::span<const Slot> slots) {
  std::vector<std::string> keys;
  std::set<std::string> taken = {"__metadata__"};
  for (const Slot& slot : slots) {
    const std::string quoted = quote(slot.weight);
    std::string key =
        (slot.state.empty() ? "" : "optimizer." + slot.state + ".") + quoted.substr(1, quoted.size() - 2);
    while (!taken.insert(key).second) key += "_";
    keys.push_back(key);
  }
  return keys;
}

std::string checksum_of(const Safetensors& file) {
  std::vector<Bytes> pieces = {std::as_bytes(std::span(file.metadata.at(kRecord)))};
  for (const auto& [name, tensor] : file.tensors) pieces.push_back(tensor.contents());
  return fmt::format("{:016x}", checksum(pieces));
}

std::vector<Tensor> values_in(Safetensors file, std::span<const Slot> slots) {
  std::vector<Tensor> values;
  for (const std::string& key : keys_of(slots)) {
    const WeightLayout& layout = slots[values.size()].layout;
    const auto entry = file.tensors.extract(key);
    if (!entry) throw InputError("it lacks " + quote(key));
    const Tensor& value = values.emplace_back(entry.mapped());
    if (value.dtype() == layout.stored_dtype() && value.shape() == layout.shape) continue;
    throw InputError(fmt::format("its {} is {}[{}], but this trainer's is {}[{}]", quote(key),
                                 long_name(value.dtype()), join(value.shape()),
                                 long_name(layout.stored_dtype()), join(layout.shape)));
  }
  if (!file.tensors.empty())
    throw InputError(
        fmt::format("it has {}, which this trainer does not train", quote(file.tensors.begin()->first)));
  return values;
}

Checkpoint parse(const Safetensors& file, std::span<const Slot> slots, Optimizer::Kind kind) {
  if (!file.metadata.contains(kRecord))
    throw InputError("it is no checkpoint of a trainer: for weights alone, use set_weights");
  const Json record = Json::parse(file.metadata.at(kRecord), nullptr, false);
  if (record.at("version").get<int64_t>() > kVersion)
    throw UnsupportedError("its format is newer than this release of Supple");
  if (!file.metadata.contains(kChecksum) || file.metadata.at(kChecksum) != checksum_of(file))
    throw ModelError("it is damaged: its checksum does not match");
  Checkpoint checkpoint{{}, {.kind = kind}, record.at("steps"), record.at("seed"), record.at("notes")};
  const Json& settings = record.at("optimizer");
  if (const std::string name = settings.at("name"); name != checkpoint.optimizer.name())
    throw InputError(fmt::format("its optimizer is {}, but this trainer's is {}", quote(name),
                                 checkpoint.optimizer.name()));
  for (const auto& [key, member] : kSettings) checkpoint.optimizer.*member = settings.at(key);
  checkpoint.optimizer.nesterov = settings.at("nesterov");
  checkpoint.values = values_in(file, slots);
  return checkpoint;
}

}  // namespace

void write_checkpoint(const std::filesystem::path& path, std::span<const Slot> slots,
                      const Checkpoint& checkpoint) {
  Json settings = {{"name", checkpoint.optimizer.name()}, {"nesterov", checkpoint.optimizer.nesterov}};
  for (const auto& [key, member] : kSettings) settings[key] = checkpoint.optimizer.*member;
  const Json record = {{"version", kVersion},
                       {"steps", checkpoint.steps},
                       {"seed", checkpoint.seed},
                       {"optimizer", settings},
                       {"notes", checkpoint.notes}};
  Safetensors file;
  for (const std::string& key : keys_of(slots))
    file.tensors.emplace(key, checkpoint.values.at(file.tensors.size()));
  file.metadata[kRecord] = record.dump();
  file.metadata[kChecksum] = checksum_of(file);
  write_safetensors(path, file);
}

Checkpoint read_checkpoint(const std::filesystem::path& path, std::span<const Slot> slots,
                           Optimizer::Kind kind) {
  const Safetensors file = read_safetensors(path);
  const std::string heading = fmt::format("cannot restore {}: ", quote(path.string()));
  try {
    return parse(file, slots, kind);
  } catch (const Json::exception&) {
    throw ModelError(heading + "it is damaged: its record of the training cannot be read");
  } catch (const ModelError& error) {
    throw ModelError(heading + error.what());
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(heading + error.what());
  } catch (const InputError& error) {
    throw InputError(heading + error.what());
  }
}

}  // namespace supple::training
