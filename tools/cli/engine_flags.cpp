#include "tools/cli/engine_flags.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace reprise {

void EngineFlags::define(Flags& flags, const char* section) {
  flags.section(section);
  flags.option("--engine-profile", file_, "FILE", "Sizes and costs in YAML; flags override it");
  model_.define(flags);
  model_.define_hardware(flags, section);
  for (const ProfileField& field : profile_fields()) {
    if (field.name == "block_size") flags.section("");  // It and those after it are rarely needed.
    std::string name = fmt::format("--{}", field.name);
    std::replace(name.begin(), name.end(), '_', '-');
    flags.parsed(name, field.name == "routing" ? "NAME" : "N",
                 fmt::format("{} ({})", field.meaning, field.get({})),
                 [this, &field](const std::string& typed) {
                   // A bad value is reported here, under the flag's name.
                   EngineProfile trial{.bytes_per_token = lower_case(typed).ends_with('b') ? 1 : 0};
                   field.set(trial, typed);
                   given_.emplace_back(&field, typed);
                 });
  }
}

EngineProfile EngineFlags::profile() const {
  const std::size_t all = profile_fields().size();
  EngineProfile profile;
  if (const auto& layout = model_.layout()) layout->describe(profile);
  // The file's sizes in bytes may need a flag's bytes_per_token, and an estimate needs the workers.
  profile = file_
                ? read_engine_profile(*file_, profile, with_flags({}, /*fields=*/1).bytes_per_token)
                : model_.estimated(with_flags(profile, all));
  profile = with_flags(std::move(profile), all);
  check_engine_profile(profile);
  return profile;
}

StatedProfile EngineFlags::stated() const {
  if (!hardware().empty() && (file_ || !model_.given())) {
    throw InputError{"--hardware estimates the costs of a model, in place of a profile",
                     file_ ? "Leave it or --engine-profile out." : "Add --model-config."};
  }
  StatedProfile stated{profile()};
  for (const auto& flag : given_) stated.keys.emplace(flag.first->name);
  return stated;
}

std::vector<std::string> EngineFlags::notes() const {
  const auto& layout = model_.layout();
  return layout ? std::vector{layout_text(*layout)} : std::vector<std::string>{};
}

EngineProfile EngineFlags::with_flags(EngineProfile profile, std::size_t fields) const {
  for (const ProfileField& field : profile_fields().first(fields)) {
    for (const auto& [given, typed] : given_) {
      if (given == &field) field.set(profile, typed);
    }
  }
  return profile;
}

}  // namespace reprise
