#include "tools/cli/engine_flags.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.hpp"
#include "base/yaml_tree.hpp"

namespace reprise {
namespace {

bool has_memory_in_bytes(const Path& profile) {
  const YamlValue tree = read_yaml_tree(profile);
  const YamlValue* capacity = tree.find("kv_capacity");
  return capacity != nullptr &&
         (is_in_bytes(capacity->text()) || tree.find("bytes_per_token") != nullptr);
}

}  // namespace

void EngineFlags::define(Flags& flags, const char* section) {
  flags.section(section);
  flags.option("--engine-profile", file_, "FILE", "Sizes and costs in YAML; flags override it");
  model_.define(flags);
  model_.define_hardware(flags, section);
  for (const ProfileField& field : profile_fields()) {
    if (field.name == "block_size") flags.section("");  // It and those after it are rarely needed.
    flags.parsed(field.flag(), field.name == "routing" ? "NAME" : "N",
                 fmt::format("{} ({})", field.meaning, field.get({})),
                 [this, &field](const std::string& typed) {
                   // A bad value is reported here, under the flag's name.
                   EngineProfile trial{.bytes_per_token = is_in_bytes(typed) ? 1 : 0};
                   field.set(trial, typed);
                   given_[std::string{field.name}] = typed;
                 });
  }
}

EngineProfile EngineFlags::profile() const {
  const std::string* bytes = typed("bytes_per_token");
  if (const auto& layout = model_.layout();
      bytes != nullptr && layout && layout->has_checkpoints()) {
    throw InputError{"--bytes-per-token cannot size a model with windows or states",
                     "Leave it out."};
  }
  if (file_ && model_.has_precision()) {
    throw InputError{"--precision applies only to an estimate",
                     "Leave it or --engine-profile out."};
  }
  EngineProfile profile = described({});
  // The file's sizes in bytes may need a flag's bytes_per_token, and an estimate needs the workers.
  profile = with_flags(file_ ? described(read_engine_profile(
                                   *file_, profile, bytes != nullptr ? parse_count(*bytes) : 0))
                             : model_.estimated(with_flags(profile)));
  check_engine_profile(profile);
  return profile;
}

EngineProfile EngineFlags::profile_on(
    const std::string& hardware, std::int64_t chips_per_worker,
    const std::vector<std::pair<std::string, std::string>>& keys) const {
  const std::int64_t workers = typed_workers();  // Before the copy, so that the model is read once.
  EngineFlags placed = *this;
  placed.model_.place(hardware, chips_per_worker, workers);
  for (const auto& [key, value] : keys) placed.given_[key] = value;
  return placed.profile();
}

StatedProfile EngineFlags::stated() const {
  if (!hardware().empty() && (file_ || !model_.given())) {
    throw InputError{"--hardware estimates the costs of a model, in place of a profile",
                     file_ ? "Leave it or --engine-profile out." : "Add --model-config."};
  }
  StatedProfile stated{profile()};
  for (const auto& flag : given_) stated.keys.emplace(flag.first);
  return stated;
}

std::vector<std::string> EngineFlags::notes(const EngineProfile& profile) const {
  std::vector<std::string> notes;
  if (const auto& layout = model_.layout()) {
    notes.push_back(layout_text(*layout));
    if (profile.kv_slots > 0 && layout->has_checkpoints()) {
      notes.emplace_back("Warning: slots keep every token, and know no windows or states.");
    } else if (layout->has_checkpoints() && layout->bytes_per_token() != profile.bytes_per_token) {
      notes.push_back(fmt::format("A capacity in tokens counts all layers: {} bytes for each.",
                                  with_commas(static_cast<double>(profile.bytes_per_token))));
    }
  }
  const std::string* capacity = typed("kv_capacity");
  if (model_.has_kv_dtype() &&
      (capacity != nullptr ? !is_in_bytes(*capacity)
                           : hardware().empty() && !(file_ && has_memory_in_bytes(*file_)))) {
    notes.emplace_back(
        "Warning: --kv-dtype does not change a capacity in tokens. Give --kv-capacity in bytes.");
  }
  const std::tuple<std::string_view, bool, const char*> needs[] = {
      {"transfer_", profile.prefill_workers > 0, "--prefill-workers"},
      {"decode_reports", profile.prefill_workers > 0, "--prefill-workers"},
      {"cpu_", profile.cpu_capacity.n > 0, "--cpu-capacity"},
      {"disk_", profile.disk_capacity.n > 0, "--disk-capacity"},
      {"routing", profile.all_workers() > 1, "--workers"},
      {"session_", profile.all_workers() > 1, "--workers"}};
  for (const auto& [start, holds, needed] : needs) {
    for (const ProfileField& field : profile_fields()) {
      if (holds || !field.name.starts_with(start) || typed(field.name) == nullptr) continue;
      if (field.get(profile) == field.get({})) continue;
      notes.push_back(fmt::format("Warning: {} does nothing without {}.", field.flag(), needed));
    }
  }
  return notes;
}

// The memory stays, though another model or KV type fits more tokens into it.
EngineProfile EngineFlags::described(EngineProfile profile) const {
  const auto& layout = model_.layout();
  if (!layout) return profile;
  const auto before = static_cast<double>(profile.bytes_per_token);
  layout->describe(profile);
  if (before == 0 || typed("bytes_per_token") != nullptr) return profile;
  const double factor = before / static_cast<double>(profile.bytes_per_token);
  for (Tokens* size : {&profile.kv_capacity, &profile.cpu_capacity, &profile.disk_capacity}) {
    size->n = std::llround(std::min(static_cast<double>(size->n) * factor, 1e15));
  }
  return profile;
}

EngineProfile EngineFlags::with_flags(EngineProfile profile) const {
  for (const ProfileField& field : profile_fields()) {
    if (const std::string* value = typed(field.name)) field.set(profile, *value);
  }
  return profile;
}

const std::string* EngineFlags::typed(std::string_view key) const {
  const auto found = given_.find(key);
  return found == given_.end() ? nullptr : &found->second;
}

}  // namespace reprise
