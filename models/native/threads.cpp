// A pool whose threads sleep when idle, so that data workers and other trainers get the cores.
#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "kernels.h"

namespace ds2 {
namespace {

// Gradients that fade through time reach the denormal range, where some processors are 100 times slower.
struct FlushDenormals {
#ifdef DS2_X86
  unsigned saved = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

struct Job {
  Index tasks;
  const std::function<void(Index)>& run;
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};

  void work() {
    [[maybe_unused]] FlushDenormals flush;
    try {
      for (Index task; (task = next++) < tasks;) run(task);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
};

class Pool {
 public:
  // A second caller at the same moment works alone.
  void share(Job& job, int helpers) {
    std::unique_lock<std::mutex> lock(mutex_);
    if (job_) {
      lock.unlock();
      return job.work();
    }
    for (; started_ < helpers; ++started_) std::thread([this] { serve(); }).detach();
    job_ = &job;
    wanted_ = helpers;
    lock.unlock();
    posted_.notify_all();
    job.work();
    lock.lock();
    wanted_ = 0;
    finished_.wait(lock, [this] { return busy_ == 0; });
    job_ = nullptr;
  }

 private:
  void serve() {
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      posted_.wait(lock, [this] { return wanted_ > 0; });
      --wanted_;
      ++busy_;
      Job* job = job_;
      lock.unlock();
      job->work();
      lock.lock();
      if (--busy_ == 0) finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  Job* job_ = nullptr;
  int started_ = 0, wanted_ = 0, busy_ = 0;
};

// Never destroyed, since its threads outlive main(). A forked child has none of them, and starts afresh.
Pool* pool = new Pool;
[[maybe_unused]] const int on_fork = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
std::atomic<int> threads{1};

}  // namespace

void set_threads(int count) { threads = std::max(count, 1); }

int thread_count() { return threads; }

void parallel_for(Index tasks, const std::function<void(Index)>& run) {
  Job job{tasks, run};
  const int helpers = static_cast<int>(std::min<Index>(threads, tasks)) - 1;
  helpers > 0 ? pool->share(job, helpers) : job.work();
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace ds2
