#include "tools/cli/engine_flags.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace reprise {

void EngineFlags::define(Flags& flags, const char* section) {
  flags.section(section);
  flags.option("--engine-profile", file_, "FILE", "Sizes and costs in YAML; flags override it");
  for (const ProfileField& field : profile_fields()) {
    if (field.name == "block_size") flags.section("");  // It and those after it are rarely needed.
    std::string name = fmt::format("--{}", field.name);
    std::replace(name.begin(), name.end(), '_', '-');
    flags.parsed(name, "N", fmt::format("{} ({})", field.meaning, field.get({})),
                 [this, &field](const std::string& typed) {
                   EngineProfile trial;  // A bad value is reported here, under the flag's name.
                   field.set(trial, typed);
                   given_.emplace_back(&field, typed);
                 });
  }
}

EngineProfile EngineFlags::profile() const {
  return overriding(file_ ? read_engine_profile(*file_) : EngineProfile{});
}

EngineProfile EngineFlags::overriding(EngineProfile profile) const {
  for (const auto& [field, typed] : given_) field->set(profile, typed);
  check_engine_profile(profile);
  return profile;
}

}  // namespace reprise
