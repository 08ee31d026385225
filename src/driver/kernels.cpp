#include "driver/kernels.h"

#include "base/parallel.h"
#include "kernel/text.h"
#include "loop/expand_math.h"
#include "loop/vectorize.h"
#include "loop/widen_halves.h"
#include "schedule/schedule.h"

namespace supple {
namespace {

/// Equal for kernels that can share their code. Messages belong to the launch, and sizes must be the very
/// same symbols.
std::string identity_of(Kernel kernel) {
  for (FailureText& failure : kernel.failures) failure.assign(failure.size(), "");
  std::string identity = to_text(kernel);
  for (const Symbol& size : kernel.size_symbols()) identity += " " + std::to_string(size.as_atom()->newest);
  return identity;
}

}  // namespace

KernelTable schedule_kernels(const Program& program, const Machine& machine, int threads) {
  std::map<std::string, size_t> numbers;
  std::vector<const Kernel*> distinct;
  std::vector<size_t> number_of_step;
  for (const ProgramStep& step : program.steps) {
    if (step.control) continue;
    const auto [entry, is_new] = numbers.emplace(identity_of(step.kernel), distinct.size());
    if (is_new) distinct.push_back(&step.kernel);
    number_of_step.push_back(entry->second);
  }

  KernelTable table;
  std::vector<std::vector<loop::Version>> scheduled(distinct.size());
  for_each_in_parallel(distinct.size(), threads, [&](size_t number) {
    scheduled[number] = schedule::schedule_kernel(*distinct[number], table.threads, machine);
  });
  std::vector<int> first_versions;
  for (std::vector<loop::Version>& versions : scheduled) {
    first_versions.push_back(static_cast<int>(table.versions.size()));
    std::ranges::move(versions, std::back_inserter(table.versions));
  }
  auto number = number_of_step.begin();
  for (const ProgramStep& step : program.steps)
    table.first_version.push_back(step.control ? -1 : first_versions[*number++]);
  return table;
}

void lower_kernels(KernelTable& kernels, const Machine& machine, int threads) {
  for_each_in_parallel(kernels.versions.size(), threads, [&](size_t number) {
    loop::Function& function = kernels.versions[number].function;
    loop::vectorize(function);
    loop::widen_halves(function, machine);
    loop::expand_math(function, machine);
  });
}

}  // namespace supple
