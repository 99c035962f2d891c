// Watching what sessions do. Tracing is process-wide, and is on while there is a subscription.
#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "tenon/export.h"

namespace tenon {

// Something that has just finished. The strings are valid only during the callback.
struct TraceEvent {
  std::string_view kind;      // "load", "run" or "node"
  std::string_view name;      // for a node, its name or else its first output's; otherwise the same as `kind`
  std::string_view op_type;   // nodes only
  std::string_view provider;  // nodes only
  uint64_t session = 0;
  uint64_t thread = 0;
  int64_t start_ns = 0;  // on a steady clock
  int64_t duration_ns = 0;
};

// Calls a function for each event, on the thread that caused it, so possibly on several at once. The function must
// not throw. Declare a subscription after whatever its function uses, so that it is destroyed first.
class TENON_API Subscription {
 public:
  explicit Subscription(std::function<void(const TraceEvent&)> callback);
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;
  ~Subscription() { cancel(); }

  // When this returns, no other thread is in the callback and none will enter it. Any thread may call it, more than
  // once. Callbacks may too, though those that do so at the same time cannot wait for each other.
  void cancel() noexcept;

  struct Subscriber;

 private:
  const std::shared_ptr<Subscriber> subscriber_;
};

// Writes events to a file that Perfetto and chrome://tracing open.
class TENON_API ChromeTrace {
 public:
  explicit ChromeTrace(const std::string& path);
  ~ChromeTrace();

  // Completes the file. Throws Error if it could not be written, which the destructor cannot tell.
  void close();

 private:
  Subscription subscribe();
  void write(const TraceEvent& event);
  bool finish() noexcept;

  const std::string path_;
  std::mutex mutex_;
  std::FILE* file_;
  const char* separator_ = "\n";
  Subscription subscription_;
};

}  // namespace tenon
