#include <atomic>
#include <chrono>
#include <sagebrush/core/detail/thread_pool.hpp>

#include "support/check.hpp"

TEST_CASE("A pool runs each task once", "[threads]") {
  sb::detail::ThreadPool pool(GENERATE(1U, 2U, 5U));
  std::size_t wrong = 0;
  for (std::size_t round = 0; round < 600; ++round) {
    std::vector<int> runs(round % 17);
    std::vector<std::size_t> by_thread(pool.size());
    const auto body = [&](std::size_t task, std::size_t thread) {
      ++runs[task];
      ++by_thread[thread];
    };
    if (round % 2 == 0) {
      pool.run(runs.size(), body);
    } else {
      pool.run_in_shares(runs.size(), body);
    }
    if (runs != std::vector<int>(runs.size(), 1)) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("A pool wakes its sleeping threads and waits for them", "[threads]") {
  sb::detail::ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::atomic<int> arrived = 0;
  std::vector<int> finished(3);
  pool.run(3, [&](std::size_t, std::size_t thread) {
    ++arrived;
    while (arrived < 3) std::this_thread::yield();
    if (thread != 0) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    finished[thread] = 1;
  });
  CHECK(finished == std::vector{1, 1, 1});
}

TEST_CASE("A pool throws the error of the first task that failed, once all have run", "[threads]") {
  sb::detail::ThreadPool pool(GENERATE(1U, 3U));
  std::atomic<int> ran = 0;
  const auto body = [&](std::size_t task, std::size_t) {
    if (task == 2) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    ++ran;
    if (task >= 2) sb::detail::fail("task ", task, " failed");
  };
  CHECK_FAILS(pool.run_fallible(9, body), "task 2 failed");
  CHECK(ran == 9);
  CHECK_NOTHROW(pool.run_fallible(2, body));
}
