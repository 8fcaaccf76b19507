// What a summary needs beside the records. Saved as run.json when a run starts and as it changes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/units.hpp"
#include "metrics/records/run_settings.hpp"

namespace reprise {

enum class Ending : std::uint8_t {
  running,  // Also what a killed run leaves.
  completed,
  interrupted,
  aborted,
  stopped_early,  // Its question was answered.
};

// What a run was aborted for.
enum class AbortCause : std::uint8_t {
  server,  // Also of a run that was not aborted.
  disk,
  rank,
  request_limit,  // The simulator's.
};

struct ClientLoad {
  std::size_t threads = 1;
  double busiest_thread_cpu = 0;  // Share of one core during the window.
  Duration loop_lag_p99{};        // How late a periodic timer fired.
  Duration loop_lag_max{};
};

// Tokens that a server adds to a prompt, as the preflight measured them. The marker is among them.
struct ChatTemplate {
  double per_request = 0;  // To a prompt of one message.
  double per_message = 0;  // For each further one.
};

struct RunInfo {
  std::string version = REPRISE_VERSION;
  std::string salt;  // Random per run: the benchmark id, and the source of cache-bust markers.
  std::uint64_t seed = 0;
  std::int64_t epoch_ns = 0;  // The wall clock at Time{}.
  bool simulated = false;

  std::string scenario;                   // Empty: the run is no submission.
  std::vector<std::string> broken_locks;  // Of the scenario, under --unsafe-override.
  RunSettings settings;

  std::vector<std::string> urls;
  std::vector<std::string> models;
  std::string endpoint_type;
  std::size_t concurrency = 1;
  int chips = 0;    // 0: not given.
  std::string slo;  // As typed; empty for no target.
  Duration window{};
  Duration slice = std::chrono::seconds{1};  // Step of time series.

  std::string corpus_name;
  std::string hf_dataset;  // OWNER/NAME, if the corpus came from the hub.
  std::string corpus_checksum;
  std::size_t traces = 0;
  std::size_t traces_too_long = 0;
  std::size_t traces_not_loaded = 0;  // Past --num-dataset-entries.
  std::int64_t peak_context = 0;      // Tokens that the longest trace needs. 0: not known.
  std::int64_t server_context = 0;    // Tokens that the server said it holds. 0: it did not.
  std::string tokenizer_name;
  std::string tokenizer_checksum;
  std::optional<ChatTemplate> chat_template;

  std::optional<Time> profiling_start;
  std::optional<Time> profiling_end;  // After the drain.
  Ending ending = Ending::running;
  std::string ending_reason;  // For people, unless completed.
  AbortCause abort_cause = AbortCause::server;
  std::optional<Duration>
      decided_after;                     // How much of the window a run that stopped early went by.
  std::optional<std::uint64_t> records;  // How many the run made, once it has ended.
  std::optional<ClientLoad> client;
  std::vector<std::string> notes;  // Warnings that belong with the result.

  // Its requests were drawn by the seed, and come from no corpus.
  bool fixed_length() const { return settings.fixed_length.has_value(); }
  // Its requests were due by the clock, whether or not a lane was free.
  bool open_loop() const;
};

inline constexpr const char* kRunInfoFile = "run.json";
// Below a result folder: the results that it held before.
inline constexpr const char* kEarlierFolder = "earlier";

// The content of run.json. A new member of RunInfo needs a line in run_info.cpp.
Json run_info_json(const RunInfo& info);

// Replaces run.json in one step. Throws RunError.
void save_run_info(const Path& folder, const RunInfo& info);

// Throws InputError if the folder holds no run, or one in a newer format.
RunInfo load_run_info(const Path& folder);

}  // namespace reprise
