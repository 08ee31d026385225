#include "runtime/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <latch>
#include <thread>

namespace supple::test {
namespace {

/// Counts how often each task runs, and notices two threads that are the same member at once.
class CountingJob final : public Job {
 public:
  CountingJob(std::int64_t tasks, int members) : runs_(tasks), busy_(members) {}

  void run(int member, std::int64_t begin, std::int64_t end) override {
    if (busy_.at(member).exchange(true)) clashed_ = true;
    for (std::int64_t task = begin; task < end; ++task) ++runs_.at(task);
    busy_[member] = false;
  }

  bool ran_each_once() const {
    return !clashed_ && std::ranges::all_of(runs_, [](const std::atomic<int>& runs) { return runs == 1; });
  }

 private:
  std::vector<std::atomic<int>> runs_;
  std::vector<std::atomic<bool>> busy_;
  std::atomic<bool> clashed_ = false;
};

/// Ends only once each of its tasks is running on a thread of its own.
class MeetingJob final : public Job {
 public:
  explicit MeetingJob(int tasks) : arrivals_(tasks) {}

  void run(int /*member*/, std::int64_t /*begin*/, std::int64_t /*end*/) override {
    arrivals_.arrive_and_wait();
    ++met;
  }

  std::atomic<int> met = 0;

 private:
  std::latch arrivals_;
};

bool runs_each_task_once(Team& team, std::int64_t tasks, int members, std::int64_t grain) {
  CountingJob job(tasks, members);
  team.run(job, tasks, members, grain);
  return job.ran_each_once();
}

int threads_that_meet(int wanted) {
  Team team(wanted);
  MeetingJob job(team.size());
  team.run(job, team.size(), team.size(), 1);
  return job.met;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  Team team(4);
  for (const std::int64_t tasks : {0, 1, 2, 3, 5, 64, 10007}) {
    for (const int members : {1, 2, 4, 9}) {
      for (const std::int64_t grain : {1, 7, 100000})
        EXPECT_TRUE(runs_each_task_once(team, tasks, members, grain))
            << tasks << " " << members << " " << grain;
    }
  }
}

TEST(ThreadPool, WakesHelpersThatHaveGoneToSleep) {
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(threads_that_meet(3), 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }
}

TEST(ThreadPool, TeamsShareItsThreads) {
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 6; ++caller) {
    callers.emplace_back([] {
      for (int call = 0; call < 200; ++call) {
        Team team(3);
        EXPECT_TRUE(runs_each_task_once(team, 100, 3, 1));
      }
    });
  }
}

TEST(ThreadPool, AChildProcessHasHelpersOfItsOwn) {
  ASSERT_EQ(threads_that_meet(3), 3);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Waiting for a thread of the parent would never end.
    _exit(threads_that_meet(3));
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 3);
  EXPECT_EQ(threads_that_meet(3), 3);
}

}  // namespace
}  // namespace supple::test
