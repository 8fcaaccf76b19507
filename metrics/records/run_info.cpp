#include "metrics/records/run_info.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/error.hpp"
#include "base/text.hpp"
#include "metrics/records/saved_field.hpp"

namespace reprise {
namespace {

// Of all the files of a result. A field may be added without raising it.
constexpr int kResultFormat = 1;

constexpr std::array<std::string_view, 5> kEndingNames{"running", "completed", "interrupted",
                                                       "aborted", "stopped_early"};
constexpr std::array<std::string_view, 4> kAbortCauseNames{"server", "disk", "rank",
                                                           "request_limit"};

// Results without a saved cause have only these words for it.
AbortCause cause_in_words(const std::string& reason) {
  if (reason.starts_with("cannot write")) return AbortCause::disk;
  if (reason.starts_with("rank ")) return AbortCause::rank;
  return reason.starts_with("at this pace") ? AbortCause::request_limit : AbortCause::server;
}

template <class T, class Group>
concept Is = std::same_as<std::remove_const_t<T>, Group>;

template <Is<ChatTemplate> Template, class Field>
void each_inner_field(Template& added, Field&& field) {
  field("per_request", added.per_request);
  field("per_message", added.per_message);
}

template <Is<ClientLoad> Load, class Field>
void each_inner_field(Load& load, Field&& field) {
  field("threads", load.threads);
  field("busiest_thread_cpu", load.busiest_thread_cpu);
  field("loop_lag_p99_ns", load.loop_lag_p99);
  field("loop_lag_max_ns", load.loop_lag_max);
}

template <class Info, class Field>
void each_run_field(Info& info, Field&& field) {
  field("version", info.version);
  field("salt", info.salt);
  field("seed", info.seed);
  field("epoch_ns", info.epoch_ns);
  field("simulated", info.simulated);
  field("scenario", info.scenario);
  field("broken_locks", info.broken_locks);
  field("urls", info.urls);
  field("models", info.models);
  field("endpoint_type", info.endpoint_type);
  field("concurrency", info.concurrency);
  field("chips", info.chips);
  field("slo", info.slo);
  field("window_ns", info.window);
  field("slice_ns", info.slice);
  field("corpus_name", info.corpus_name);
  field("hf_dataset", info.hf_dataset);
  field("corpus_checksum", info.corpus_checksum);
  field("traces", info.traces);
  field("traces_too_long", info.traces_too_long);
  field("traces_not_loaded", info.traces_not_loaded);
  field("peak_context", info.peak_context);
  field("server_context", info.server_context);
  field("tokenizer_name", info.tokenizer_name);
  field("tokenizer_checksum", info.tokenizer_checksum);
  field("chat_template", info.chat_template);
  field("profiling_start_ns", info.profiling_start);
  field("profiling_end_ns", info.profiling_end);
  field("ending", info.ending);
  field("ending_reason", info.ending_reason);
  if (info.ending == Ending::aborted) field("abort_cause", info.abort_cause);
  field("decided_after_ns", info.decided_after);
  field("records", info.records);
  field("client", info.client);
  field("notes", info.notes);
}

struct RunFieldWriter {
  template <class T>
  void operator()(const char* name, const T& value) {
    json[name] = value;
  }
  template <class T>
  void operator()(const char* name, const std::optional<T>& value) {
    if (value) (*this)(name, *value);
  }
  void operator()(const char* name, Duration duration) { json[name] = duration.count(); }
  void operator()(const char* name, Time time) { (*this)(name, time.time_since_epoch()); }
  void operator()(const char* name, Ending ending) {
    json[name] = kEndingNames[static_cast<std::size_t>(ending)];
  }
  void operator()(const char* name, AbortCause cause) {
    json[name] = kAbortCauseNames[static_cast<std::size_t>(cause)];
  }
  void operator()(const char* name, const ClientLoad& load) {
    each_inner_field(load, RunFieldWriter{json[name]});
  }
  void operator()(const char* name, const ChatTemplate& added) {
    each_inner_field(added, RunFieldWriter{json[name]});
  }

  Json& json;
};

struct RunFieldReader : SavedFieldReader {
  using SavedFieldReader::operator();
  void operator()(const char* name, Ending& ending) const { named(name, kEndingNames, ending); }
  void operator()(const char* name, AbortCause& cause) const {
    if (json.contains(name)) return named(name, kAbortCauseNames, cause);
    cause = cause_in_words(text_at(json, "ending_reason"));
  }
  void operator()(const char* name, std::optional<ClientLoad>& load) const { inner(name, load); }
  void operator()(const char* name, std::optional<ChatTemplate>& added) const {
    inner(name, added);
  }
  template <class Enum>
  void named(const char* name, std::span<const std::string_view> names, Enum& value) const {
    std::string word;
    (*this)(name, word);
    const auto at = std::ranges::find(names, word);
    if (at == names.end()) refuse(name);
    value = static_cast<Enum>(at - names.begin());
  }
  template <class Group>
  void inner(const char* name, std::optional<Group>& group) const {
    if (json.contains(name)) each_inner_field(group.emplace(), SavedFieldReader{json[name], file});
  }
};

}  // namespace

bool RunInfo::open_loop() const {
  const auto& fixed = settings.fixed_length;
  return settings.fixed_schedule || settings.session_rate ||
         (fixed && fixed->request_rate && std::isfinite(*fixed->request_rate));
}

Json run_info_json(const RunInfo& info) {
  Json json{{"format", kResultFormat}};
  each_run_field(info, RunFieldWriter{json});
  json["settings"] = settings_json(info.settings);
  return json;
}

void save_run_info(const Path& folder, const RunInfo& info) {
  write_file(folder / kRunInfoFile, to_text(run_info_json(info), 2) + '\n');
}

RunInfo load_run_info(const Path& folder) {
  const Path file = folder / kRunInfoFile;
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    throw InputError{{folder},
                     fmt::format("not a result of Reprise: it has no {}", kRunInfoFile),
                     "Name the folder that a run wrote."};
  }
  const Json json = read_json_file(file);
  const RunFieldReader read{{json, file}};
  RunInfo info;
  std::uint64_t format = 0;
  read("format", format);
  if (format == 0) read.refuse("format");
  if (format > kResultFormat) {
    throw InputError{{file},
                     fmt::format("a result in format {}, but Reprise {} reads formats up to {}",
                                 format, REPRISE_VERSION, kResultFormat),
                     "Open it with a newer release."};
  }
  each_run_field(info, read);
  if (json.contains("settings")) info.settings = settings_from(json["settings"], file);
  return info;
}

}  // namespace reprise
