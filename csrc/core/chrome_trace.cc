#include <cerrno>
#include <cinttypes>
#include <cstring>

#include "core/platform.h"
#include "tenon/error.h"
#include "tenon/trace.h"

namespace tenon {
namespace {

std::FILE* start_file(const std::string& path) {
  std::FILE* file = platform::create_file(path);
  if (!file) fail("cannot create the trace file {}: {}", path, std::strerror(errno));
  std::fputc('[', file);
  return file;
}

void write_field(std::FILE* file, const char* key, std::string_view text) {
  std::fprintf(file, "\"%s\":\"", key);
  for (const unsigned char c : text) {
    const bool special = c < 0x20 || c == '"' || c == '\\';
    std::fprintf(file, special ? "\\u%04x" : "%c", c);
  }
  std::fputs("\",", file);
}

// By hand, because printf's decimal point depends on the locale.
void write_microseconds(std::FILE* file, const char* key, int64_t ns) {
  std::fprintf(file, "\"%s\":%" PRId64 ".%03d,", key, ns / 1000, static_cast<int>(ns % 1000));
}

}  // namespace

ChromeTrace::ChromeTrace(const std::string& path) : path_(path), file_(start_file(path)), subscription_(subscribe()) {}

// No destructor runs if the constructor throws.
Subscription ChromeTrace::subscribe() try {
  return Subscription([this](const TraceEvent& event) { write(event); });
} catch (...) {
  std::fclose(file_);
  throw;
}

ChromeTrace::~ChromeTrace() { finish(); }

void ChromeTrace::close() { require(finish(), "the trace file {} is incomplete; is the disk full?", path_); }

void ChromeTrace::write(const TraceEvent& event) {
  std::lock_guard lock(mutex_);
  std::fprintf(file_, "%s{\"ph\":\"X\",", separator_);
  separator_ = ",\n";
  write_field(file_, "cat", event.kind);
  write_field(file_, "name", event.name);
  write_microseconds(file_, "ts", event.start_ns);
  write_microseconds(file_, "dur", event.duration_ns);
  std::fprintf(file_, "\"pid\":%" PRIu64 ",\"tid\":%" PRIu64 ",\"args\":{", platform::process_id(), event.thread);
  write_field(file_, "op_type", event.op_type);
  write_field(file_, "provider", event.provider);
  std::fprintf(file_, "\"session\":%" PRIu64 "}}", event.session);
}

bool ChromeTrace::finish() noexcept {
  subscription_.cancel();
  std::lock_guard lock(mutex_);
  if (!file_) return true;
  std::fputs("\n]\n", file_);
  const bool written = !std::ferror(file_);
  const bool closed = std::fclose(file_) == 0;
  file_ = nullptr;
  return written && closed;
}

}  // namespace tenon
