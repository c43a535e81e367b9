#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/core/version.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/report/detail/buffered_file.hpp"
#include "sagebrush/report/detail/json_line.hpp"
#include "sagebrush/report/detail/phase_clock.hpp"

namespace sagebrush::detail::report {

/// A trace in the JSON of Chrome's Trace Event Format, with a process for each rank. Rank 0 streams
/// its events to the file, and the others to scratch files, which they hand over at the end.
class TraceFile {
 public:
  static constexpr int format_version = 1;

  /// Rank 0's.
  explicit TraceFile(const std::filesystem::path& path) : file_(path) {
    const Json about{
        {"format", "sagebrush-trace"}, {"version", format_version}, {"sagebrush", version}};
    file_.write(text(R"({"otherData":)", json_line(about), R"(,"traceEvents":[)"));
    name_process();
  }

  TraceFile(int rank, const BufferedFile::Scratch& scratch)
      : file_(scratch), rank_(rank), gap_(",\n") {
    name_process();
  }

  void add(const Span& span) {
    for (; tracks_ <= span.track; ++tracks_)
      name("thread_name", first_track + tracks_, tracks_ == 0 ? "model" : text("loader ", tracks_));
    Json json = slice(name_of(span.phase), first_track + span.track, span.start, span.end);
    if (span.batch != PhaseObserver::no_batch) json["args"]["batch"] = span.batch;
    write(std::move(json));
  }

  void add_epoch(std::size_t epoch, double start, double end) {
    write(slice(text("epoch ", epoch + 1), epoch_track, start, end));
  }

  void add_loss(double now, double loss) { write_counter("training", now, {{"loss", loss}}); }

  void add(const RankTotals& totals) {
    Json bytes;
    bytes["in use"] = totals.memory.used;
    bytes["resident"] = totals.resident_bytes;
    if (totals.device_memory.limit != 0) bytes["on the device"] = totals.device_memory.used;
    if (totals.storage.bytes_read != 0) bytes["read"] = totals.storage.bytes_read;
    if (totals.bytes_sent != 0) bytes["sent"] = totals.bytes_sent;
    write_counter("bytes", totals.seconds, std::move(bytes));
  }

  /// Collective. Appends the others' events to rank 0's.
  void gather(const Ranks& ranks) {
    together(ranks, [&] { file_.check(); });
    for (int from = 1; rank_ == 0 && from < ranks.size(); ++from) {
      for (std::string piece; !(piece = receive(ranks, from)).empty();) file_.write(piece);
    }
    if (rank_ == 0) return;
    try {
      file_.read_back([&](std::string_view piece) { send(ranks, piece); });
    } catch (const Error&) {
      send(ranks, "");
      throw;
    }
    send(ranks, "");
  }

  void commit() {
    file_.write("\n]}\n");
    file_.commit();
  }

 private:
  static constexpr std::size_t epoch_track = 1;
  static constexpr std::size_t first_track = 2;

  /// An empty piece is the last.
  static void send(const Ranks& ranks, std::string_view piece) {
    const std::size_t size = piece.size();
    const std::array sends{Send{0, std::as_bytes(std::span(&size, 1))},
                           Send{0, std::as_bytes(std::span(piece))}};
    ranks.start(sends, {}).wait();
  }

  static std::string receive(const Ranks& ranks, int from) {
    const auto fill = [&](std::span<std::byte> bytes) {
      const Receive message{from, bytes};
      ranks.start({}, {&message, 1}).wait();
    };
    std::size_t size = 0;
    fill(std::as_writable_bytes(std::span(&size, 1)));
    std::string piece(size, '\0');
    fill(std::as_writable_bytes(std::span(piece)));
    return piece;
  }

  /// Whole microseconds, so that a slice's end, which a reader adds up, is never past its parent's.
  static double micros(double seconds) { return std::floor(1e6 * seconds); }

  /// Viewers take process and thread 0 for the kernel's, and expect no thread's id twice.
  Json event(std::string_view kind, std::string_view title, std::size_t track) const {
    const std::size_t process = 10'000 * (static_cast<std::size_t>(rank_) + 1);
    Json json;
    json["ph"] = kind;
    json["name"] = title;
    json["pid"] = process;
    json["tid"] = process + track;
    return json;
  }

  Json slice(std::string_view title, std::size_t track, double start, double end) const {
    Json json = event("X", title, track);
    json["ts"] = micros(start);
    json["dur"] = micros(end) - micros(start);
    return json;
  }

  void write(Json json) {
    const std::string line = json_line(std::move(json));
    file_.write(std::exchange(gap_, ",\n"));
    file_.write(line);
  }

  void write_counter(std::string_view title, double now, Json values) {
    Json json = event("C", title, epoch_track);
    json["ts"] = micros(now);
    json["args"] = std::move(values);
    write(std::move(json));
  }

  void name(std::string_view what, std::size_t track, std::string_view title) {
    Json json = event("M", what, track);
    json["args"]["name"] = title;
    write(std::move(json));
  }

  void name_process() {
    name("process_name", epoch_track, text("rank ", rank_));
    name("thread_name", epoch_track, "epochs");
  }

  BufferedFile file_;
  int rank_ = 0;
  std::string_view gap_ = "\n";
  std::size_t tracks_ = 0;  // Those that have names.
};

}  // namespace sagebrush::detail::report
