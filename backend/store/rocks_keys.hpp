// The embedded store's keys and its small records. Numbers are big-endian, so keys sort by them.
//
//   s NUMBER                       a shape
//   p NUMBER                       a process
//   d PROCESS                      how many events it has dropped, and when that count last rose
//   a ARRIVAL BATCH                an Arrival
//   b ~LAST_TIME BATCH             a Manifest
//   i SHARD ~LAST_TIME BATCH       a shard of a batch's index of texts
//   t TASK_LOW TASK_HIGH BATCH     a chunk
//
// ~ turns the bits over, so that the newest comes first.
// BATCH is a hash of the batch's chunks, so a batch that is sent twice is written over itself.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "crosstrace/internal/bytes.hpp"
#include "crosstrace/value.hpp"

namespace crosstrace::backend::keys {

inline constexpr char kShape = 's';
inline constexpr char kProcess = 'p';
inline constexpr char kDropped = 'd';
inline constexpr char kArrival = 'a';
inline constexpr char kManifest = 'b';
inline constexpr char kTexts = 'i';
inline constexpr char kChunk = 't';

template <typename... Numbers>
std::string make(char kind, Numbers... numbers) {
  std::string key(1, kind);
  [[maybe_unused]] ByteWriter out(key);
  (out.fixed(numbers), ...);
  return key;
}

// For a time that is not before 1970.
inline std::uint64_t bits(Timestamp time) { return time.time_since_epoch().count(); }
inline Timestamp time_from(ByteReader& in) { return Timestamp(Duration(in.fixed<std::uint64_t>())); }

inline std::string chunk(TaskId task, std::uint64_t batch) { return make(kChunk, task.low, task.high, batch); }

inline TaskId task_of_chunk(std::string_view key) {
  ByteReader in(key.substr(1));
  const auto low = in.fixed<std::uint64_t>();
  return {in.fixed<std::uint64_t>(), low};
}

// What one batch brought. It is the index by time.
struct Manifest {
  std::uint64_t batch = 0;
  Timestamp first_time = Timestamp::max();
  Timestamp last_time{};
  Timestamp arrival{};
  std::string shards{};  // The number of each that its index of texts has.
  std::vector<TaskId> tasks{};

  std::string key() const { return make(kManifest, ~bits(last_time), batch); }
  std::string texts_key(std::uint8_t shard) const { return make(kTexts, shard, ~bits(last_time), batch); }

  std::string value() const {
    std::string bytes;
    ByteWriter out(bytes);
    out.fixed(bits(first_time)).fixed(bits(arrival)).counted(shards);
    for (const TaskId task : tasks) out.fixed(task.high).fixed(task.low);
    return bytes;
  }

  // As much of it as its key or a texts_key() says.
  static Manifest named_by(std::string_view key) {
    ByteReader in(key.substr(key.starts_with(kTexts) ? 2 : 1));
    const Timestamp last_time{Duration(~in.fixed<std::uint64_t>())};
    return {.batch = in.fixed<std::uint64_t>(), .last_time = last_time};
  }

  static Manifest decode(std::string_view key, std::string_view value) {
    ByteReader in(value);
    Manifest manifest = named_by(key);
    manifest.first_time = time_from(in);
    manifest.arrival = time_from(in);
    manifest.shards = in.counted();
    while (!in.empty()) manifest.tasks.push_back({in.fixed<std::uint64_t>(), in.fixed<std::uint64_t>()});
    return manifest;
  }
};

// The index by which batches expire. One that was sent again has several, and only that with its manifest's time
// counts.
struct Arrival {
  Timestamp time;
  std::uint64_t batch = 0;
  Timestamp last_time;
  std::uint64_t bytes = 0;

  std::string key() const { return make(kArrival, bits(time), batch); }
  std::string value() const { return make(kArrival, bits(last_time), bytes).substr(1); }
  std::string manifest_key() const { return Manifest{.batch = batch, .last_time = last_time}.key(); }

  static Arrival decode(std::string_view key, std::string_view value) {
    ByteReader in_key(key.substr(1));
    ByteReader in(value);
    return {time_from(in_key), in_key.fixed<std::uint64_t>(), time_from(in), in.fixed<std::uint64_t>()};
  }
};

}  // namespace crosstrace::backend::keys
