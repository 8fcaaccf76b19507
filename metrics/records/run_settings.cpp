#include "metrics/records/run_settings.hpp"

#include <cmath>
#include <cstdlib>

#include "metrics/records/saved_field.hpp"

namespace reprise {
namespace {

template <class Client, class Field>
void each_client_setting(Client& client, Field& field) {
  field("token_ids", client.token_ids);
  field("use_legacy_max_tokens", client.use_legacy_max_tokens);
  field.document("extra_inputs", client.extra_inputs);
  field("header_names", client.header_names);
  field("session_headers", client.session_headers);
  field("insecure", client.insecure);
  field("connect_timeout", client.connect_timeout);
  field("idle_timeout", client.idle_timeout);
  field("request_timeout_seconds", client.request_timeout_seconds);
  field("proxy", client.proxy);
  field.unless_default("batch_reads", client.batch_reads);
}

// A group is there if the field that `group` names is.
template <class Settings, class Field>
void each_setting(Settings& s, Field& field) {
  field.unless_default("public_dataset", s.public_dataset);
  field("concurrency", s.concurrency);
  field("benchmark_duration", s.benchmark_duration);
  field("benchmark_grace_period", s.benchmark_grace_period);
  field("failed_request_threshold", s.failed_request_threshold);
  field("max_context_length", s.max_context_length);
  field("num_dataset_entries", s.num_dataset_entries);
  field("synthesis_max_osl", s.synthesis_max_osl);
  field("cache_bust", s.cache_bust);
  field.unless_default("session_rate", s.session_rate);
  field.unless_default("tool_messages", s.tool_messages);
  field.unless_default("real_text", s.real_text);
  field.unless_default("live_replies", s.live_replies);
  if (auto* lanes =
          field.group(s.session_rate ? "session_rate" : "trajectory_start_min_ratio", s.lanes)) {
    const bool in_lanes = !s.session_rate;
    if (in_lanes) {
      field("trajectory_start_min_ratio", lanes->trajectory_start_min_ratio);
      field("trajectory_start_max_ratio", lanes->trajectory_start_max_ratio);
      field("warmup_requests_per_lane", lanes->warmup_requests_per_lane);
    }
    field("warmup_grace_period", lanes->warmup_grace_period);
    if (in_lanes) field("system_idle_gap_cap_seconds", lanes->system_idle_gap_cap_seconds);
    field("trace_idle_gap_cap_seconds", lanes->trace_idle_gap_cap_seconds);
    field("inter_turn_delay_cap_seconds", lanes->inter_turn_delay_cap_seconds);
    field("ignore_trace_delays", lanes->ignore_trace_delays);
  } else {
    field("request_count", s.request_count);
  }
  if (auto* schedule = field.group("fixed_schedule", s.fixed_schedule)) {
    bool present = true;
    field("fixed_schedule", present);
    field("speedup", schedule->speedup);
  }
  if (auto* fixed = field.group("isl", s.fixed_length)) {
    field("isl", fixed->isl);
    field("osl", fixed->osl);
    field("spread", fixed->spread);
    field("shared_prefix", fixed->shared_prefix);
    field("request_rate", fixed->request_rate);
  }
  if (auto* client = field.group("token_ids", s.client)) each_client_setting(*client, field);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only an invalid type makes a new Json throw.
struct SettingWriter {
  template <class T>
  void operator()(const char* name, const T& value) {
    json[name] = value;
  }
  template <class T>
  void operator()(const char* name, const std::optional<T>& value) {
    // JSON has no infinity.
    json[name] = value && std::isinf(static_cast<double>(*value)) ? Json("inf") : or_null(value);
  }
  template <class T>
  void unless_default(const char* name, const T& value) {
    if (value != T{}) (*this)(name, value);
  }
  void document(const char* name, const std::string& text) {
    if (!text.empty()) json[name] = try_parse_json(text);
  }
  template <class Group>
  const Group* group(const char* /*name*/, const std::optional<Group>& members) {
    return members ? &*members : nullptr;
  }

  Json json;
};

struct SettingReader : SavedFieldReader {
  template <class T>
  void unless_default(const char* name, T& value) {
    (*this)(name, value);
  }
  void document(const char* name, std::string& text) { text = text_at(json, name); }
  template <class Group>
  Group* group(const char* name, std::optional<Group>& members) {
    return json.contains(name) ? &members.emplace(Group{}) : nullptr;
  }
};

}  // namespace

Json settings_json(const RunSettings& settings) {
  SettingWriter write;
  each_setting(settings, write);
  for (const auto& [key, value] : settings.engine) {
    const Json number = try_parse_json(value);
    write.json["engine"][key] = number.is_discarded() ? Json(value) : number;
  }
  return write.json;
}

Json settings_json(const RunSettings::Client& client) {
  SettingWriter write;
  each_client_setting(client, write);
  return write.json;
}

RunSettings settings_from(const Json& json, const Path& file) {
  RunSettings settings;
  SettingReader read{{json, file}};
  each_setting(settings, read);
  for (const auto& item : field_at(json, "engine").items()) {
    const Json& value = item.value();
    settings.engine.emplace_back(item.key(),
                                 value.is_string() ? value.get<std::string>() : to_text(value));
  }
  return settings;
}

double engine_number(const RunSettings& settings, std::string_view key, double otherwise) {
  for (const auto& [saved, value] : settings.engine) {
    if (saved == key) return std::strtod(value.c_str(), nullptr);
  }
  return otherwise;
}

}  // namespace reprise
