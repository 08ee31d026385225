#include "training/ranks.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/hash_combine.h"
#include "base/interrupt.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "runtime/model.h"

namespace supple::training {
namespace {

enum Answer : std::uint8_t { Failed, Left, Subject, NegatedSubject };

int number_in(const char* variable) {
  const char* text = secure_getenv(variable);
  return text == nullptr
             ? 1
             : static_cast<int>(std::clamp<int64_t>(std::strtol(text, nullptr, 10), 1, INT32_MAX));
}

SharedLibrary open_mpi() {
  if (const std::optional<SharedLibrary> library = SharedLibrary::open({"libmpi.so.40"})) return *library;
  throw DeviceError("cannot open Open MPI's libmpi.so.40: install it, or add its folder to LD_LIBRARY_PATH");
}

}  // namespace

/// In Open MPI each handle is a pointer, and each constant the address of a symbol. A call that fails ends
/// the whole job with a message, so none returns an error.
struct Ranks::Library {
  SharedLibrary file = open_mpi();
  Imported<int(int*)> initialized{file, "MPI_Initialized"};
  Imported<int(int*)> finalized{file, "MPI_Finalized"};
  Imported<int(int*, char***, int, int*)> init{file, "MPI_Init_thread"};
  Imported<int()> finalize{file, "MPI_Finalize"};
  Imported<int(void*, int)> abort{file, "MPI_Abort"};
  Imported<int(void*, void**)> duplicate{file, "MPI_Comm_dup"};
  Imported<int(void*, void*)> set_handler{file, "MPI_Comm_set_errhandler"};
  Imported<int(void*, int*)> rank{file, "MPI_Comm_rank"};
  Imported<int(void*, int*)> size{file, "MPI_Comm_size"};
  Imported<int(const void*, void*, int, void*, void*, void*, void**)> reduce{file, "MPI_Iallreduce"};
  Imported<int(void**, int*, void*)> test{file, "MPI_Test"};
  void* world = file.function<void>("ompi_mpi_comm_world");
  void* fatal = file.function<void>("ompi_mpi_errors_are_fatal");
  void* float32 = file.function<void>("ompi_mpi_float");
  void* float64 = file.function<void>("ompi_mpi_double");
  void* int64 = file.function<void>("ompi_mpi_int64_t");
  void* sum = file.function<void>("ompi_mpi_op_sum");
  void* max = file.function<void>("ompi_mpi_op_max");
};

int Ranks::launched() {
  const int count = number_in("OMPI_COMM_WORLD_SIZE");
  if (count > 1 || number_in("PMI_SIZE") == 1) return count;
  throw DeviceError("this job was not started by Open MPI's mpirun: use that, or pass distributed=False");
}

Ranks& Ranks::join() {
  // It is never destroyed, since MPI cannot begin twice.
  static auto* const ranks = new Ranks;
  return *ranks;
}

Ranks::Ranks() : mpi_(std::make_unique<Library>()), process_(getpid()) {
  constexpr int kOneThreadAtATime = 2;
  int flag = 0;
  mpi_->finalized.call(&flag);
  if (flag != 0) throw DeviceError("MPI has been finalized in this process");
  mpi_->initialized.call(&flag);
  owns_mpi_ = flag == 0;
  if (owns_mpi_) mpi_->init.call(nullptr, nullptr, kOneThreadAtATime, &flag);
  mpi_->duplicate.call(mpi_->world, &communicator_);
  mpi_->set_handler.call(communicator_, mpi_->fatal);
  mpi_->rank.call(communicator_, &rank_);
  mpi_->size.call(communicator_, &count_);
}

Ranks::~Ranks() = default;

int Ranks::threads() const {
  const int machine = static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(machine / std::min(number_in("OMPI_COMM_WORLD_LOCAL_SIZE"), count_), 1,
                    available_threads());
}

bool Ranks::await(void* request, double seconds, bool is_interruptible) const {
  // A rank that waits longer than this is not about to be answered, and leaves its CPU to others.
  constexpr double kBusySeconds = 0.1;
  const auto start = std::chrono::steady_clock::now();
  for (int is_done = 0;;) {
    mpi_->test.call(&request, &is_done, nullptr);
    if (is_done != 0) return true;
    const double waited = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (waited > seconds) return false;
    if (is_interruptible) poll_interrupt();
    if (is_interruptible && waited > kBusySeconds)
      std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

void Ranks::call_roll(const Roll& answer, double seconds) {
  if (getpid() != process_) throw DeviceError("a process that was forked from a rank is no part of its job");
  if (!obstacle_.empty()) throw DeviceError(obstacle_);
  answer_ = answer;
  void* request = nullptr;
  mpi_->reduce.call(answer_.data(), roll_.data(), std::tuple_size_v<Roll>, mpi_->int64, mpi_->max,
                    communicator_, &request);
  is_waiting_ = true;
  obstacle_ = "this rank was interrupted while it waited for the others, so the job cannot go on";
  if (!await(request, seconds, true))
    throw DeviceError(obstacle_ = fmt::format("another rank has not come within {} seconds", seconds));
  is_waiting_ = false;
  obstacle_ = roll_[Left] == 0
                  ? ""
                  : fmt::format("rank {} has left the job: all must take the same steps", roll_[Left] - 1);
}

void Ranks::sum(const View& values, std::byte* sums, const Terms& terms) {
  const std::scoped_lock lock(mutex_);
  const auto subject = static_cast<int64_t>(hash_combine(terms.subject, values.bytes()) >> 1);
  has_told_ = true;
  call_roll({0, 0, subject, -subject}, terms.seconds);
  if (!obstacle_.empty()) throw DeviceError(obstacle_);
  if (roll_[Failed] != 0)
    throw DeviceError(fmt::format("rank {} failed in this step, which changed nothing", roll_[Failed] - 1));
  if (roll_[Subject] != -roll_[NegatedSubject])
    throw InputError("the ranks differ in their model, weights, optimizer or number of steps");
  has_told_ = false;

  constexpr size_t kMostBytes = size_t{1} << 30;
  for (size_t start = 0; start < values.bytes(); start += kMostBytes) {
    const auto count = static_cast<int>(std::min(values.bytes() - start, kMostBytes) / size_of(values.dtype));
    void* request = nullptr;
    mpi_->reduce.call(values.data + start, sums + start, count,
                      values.dtype == DType::F32 ? mpi_->float32 : mpi_->float64, mpi_->sum, communicator_,
                      &request);
    if (await(request, terms.seconds, false)) continue;
    // MPI may still write to this memory, so the call cannot be given up.
    static_cast<void>(std::fputs("supple: another rank has stopped in the middle of an exchange\n", stderr));
    mpi_->abort.call(communicator_, 1);
  }
}

void Ranks::report_failure(double seconds) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_told_, false) || !obstacle_.empty() || getpid() != process_) return;
  try {
    call_roll({rank_ + 1, 0, 0, 0}, seconds);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the failure itself says more.
  }
}

void Ranks::leave() {
  const std::scoped_lock lock(mutex_);
  int is_over = 0;
  if (getpid() == process_) mpi_->finalized.call(&is_over);
  // Leaving without a word makes mpirun end the job.
  if (getpid() != process_ || is_over != 0 || is_waiting_) return;
  if (obstacle_.empty()) call_roll({0, rank_ + 1, 0, 0}, INFINITY);
  if (owns_mpi_) mpi_->finalize.call();
}

}  // namespace supple::training
