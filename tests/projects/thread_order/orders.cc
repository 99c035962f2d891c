// Bugs that need one thread to be late, each with its fix. No test forces the bad order.
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

using Lock = std::unique_lock<std::mutex>;
static bool is_fixed;

#ifdef NAP
static void let_others_run() { usleep(1000); }
#else
// Waits until every other thread sleeps or has ended, so that a busy machine gives the usual order too.
static void let_others_run() {
  for (bool is_busy = true; std::exchange(is_busy, false); usleep(200)) {
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      char call[16] = "";
      FILE* file =
          task.path().filename() == std::to_string(gettid()) ? nullptr : fopen((task.path() / "syscall").c_str(), "r");
      if (file && fscanf(file, "%15s", call) == 1) is_busy |= atoi(call) != 202 && atoi(call) != 35;
      if (file) fclose(file);
    }
  }
}
#endif

struct Source {
  std::mutex mutex;
  int* listener = nullptr;

  void listen(int* counter) {
    Lock lock(mutex);
    listener = counter;
  }

  void emit() {
    Lock lock(mutex);
    int* counter = listener;
    if (!is_fixed) lock.unlock();
    if (counter) ++*counter;
  }
};

static void late_listener() {
  Source source;
  auto counter = std::make_unique<int>();
  source.listen(counter.get());
  std::thread emitter(&Source::emit, &source);
  let_others_run();
  source.listen(nullptr);
  counter.reset();
  emitter.join();
}

struct Latch {
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<bool> is_open = false;

  void await() {
    Lock lock(mutex);
    while (!is_open) changed.wait(lock);
  }

  void open_without_lock() {
    is_open = true;
    changed.notify_all();
  }

  void open(bool notifies_under_lock) {
    Lock lock(mutex);
    is_open = true;
    if (!notifies_under_lock) lock.unlock();
    changed.notify_all();
  }
};

static void lost_wake_up() {
  Latch latch;
  std::thread waiter(&Latch::await, &latch);
  let_others_run();
  is_fixed ? latch.open(true) : latch.open_without_lock();
  waiter.join();
}

static void notified_too_late() {
  auto latch = std::make_unique<Latch>();
  std::thread opener(&Latch::open, latch.get(), is_fixed);
  let_others_run();
  latch->await();
  latch.reset();
  opener.join();
}

struct Queue {
  std::mutex mutex;
  std::condition_variable filled;
  std::deque<int> items;
  bool is_closed = false;

  void put() {
    Lock lock(mutex);
    items.push_back(1);
    filled.notify_one();
  }

  void take() {
    Lock lock(mutex);
    if (items.empty() && is_closed) return;
    if (items.empty()) filled.wait(lock);
    if (!is_fixed || !items.empty()) items.pop_front();
  }

  void close() {
    Lock lock(mutex);
    items.clear();
    is_closed = true;
    filled.notify_all();
  }
};

static void stolen_wake_up() {
  Queue queue;
  std::thread taker(&Queue::take, &queue);
  let_others_run();
  queue.put();
  let_others_run();
  queue.close();
  taker.join();
}

static void greet(const int* name) { volatile int copy = *name; }

static void greet_later(const int* name) { volatile int copy = *name + 1; }

static void late_start() {
  auto name = std::make_unique<int>();
  std::thread greeter(greet, name.get());
  let_others_run();
  if (is_fixed) greeter.join();
  name.reset();
  if (!is_fixed) greeter.join();
}

// The program ends right after it has freed what the thread needs.
static void left_running() {
  auto name = std::make_unique<int>();
  std::thread greeter(greet_later, name.get());
  let_others_run();
  is_fixed ? greeter.join() : greeter.detach();
}

static void lock_both(std::mutex* first, std::mutex* second) { Lock one(*first), two(*second); }

static void crossed_locks() {
  std::mutex left, right;
  std::thread other(lock_both, &left, &right);
  let_others_run();
  is_fixed ? lock_both(&left, &right) : lock_both(&right, &left);
  other.join();
}

// Correct, but it fails if its thread is late, and then does not clean up.
static int impatient() {
  Latch latch;
  auto* volatile scratch = new int[100];
  std::thread opener(&Latch::open, &latch, true);
  let_others_run();
  bool was_in_time = latch.is_open;
  opener.join();
  if (was_in_time) delete[] scratch;
  scratch = nullptr;
  return !was_in_time;
}

#define RUN(name) \
  if (argv[1] == std::string(#name)) name()

int main(int argc, char** argv) {
  is_fixed = argv[2] == std::string("fixed");
  RUN(late_listener);
  RUN(lost_wake_up);
  RUN(notified_too_late);
  RUN(stolen_wake_up);
  RUN(late_start);
  RUN(crossed_locks);
  RUN(left_running);
  return argv[1] == std::string("impatient") && impatient();
}
