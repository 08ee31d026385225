#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <string>

#include "base/tensor.h"

namespace supple::training {

/// The processes of a job that Open MPI's `mpirun` started. Each exchange opens with a roll call, which a
/// rank also answers when it fails or leaves. So the others get an error, and never wait for what will not
/// come.
class Ranks {
 public:
  /// How many processes were started together with this one. Throws DeviceError if another MPI started them.
  static int launched();
  /// Joins the job the first time. Throws DeviceError if Open MPI cannot be opened.
  static Ranks& join();

  int rank() const { return rank_; }
  int count() const { return count_; }
  /// This process's share of the CPUs that it may use.
  int threads() const;

  /// What the ranks must agree on in an exchange, and how long this one waits for the others.
  struct Terms {
    std::uint64_t subject;
    double seconds;
  };

  /// Writes to `sums` the sums of dense float32 or float64 values. Throws DeviceError if a rank has failed,
  /// left or not come, and InputError if one has another subject.
  void sum(const View& values, std::byte* sums, const Terms& terms);
  /// Answers the next roll call with a failure, unless that is what a roll call has just thrown.
  void report_failure(double seconds);
  /// Waits for the others to leave too, and ends MPI if it began here.
  void leave();

 private:
  struct Library;
  /// Each rank's answer: 1 more than its number if it failed, and the same if it leaves; its
  /// subject, and the negative of that. The greatest of each is the result.
  using Roll = std::array<int64_t, 4>;

  Ranks();
  ~Ranks();
  /// Returns false if the time ran out.
  bool await(void* request, double seconds, bool is_interruptible) const;
  void call_roll(const Roll& answer, double seconds);

  std::unique_ptr<Library> mpi_;
  void* communicator_ = nullptr;
  int rank_ = 0;
  int count_ = 1;
  int process_;
  bool owns_mpi_ = false;

  std::mutex mutex_;
  /// MPI may still use these after a roll call has been given up.
  Roll answer_ = {};
  Roll roll_ = {};
  bool is_waiting_ = false;
  bool has_told_ = false;
  /// Why there can be no more exchanges.
  std::string obstacle_;
};

}  // namespace supple::training
