// The flags that describe a simulated engine: a model, a profile file, and a flag for each of its
// keys.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "replay/engine/engine_profile.hpp"
#include "replay/studies/calibration/calibrate.hpp"
#include "tools/cli/flags.hpp"
#include "tools/cli/model_flags.hpp"

namespace reprise {

// Must stay in place from define() until the flags are parsed. The command needs --chips.
class EngineFlags {
 public:
  void define(Flags& flags, const char* section = "Simulated engine");

  // The defaults, then the file or an estimate, then the model, then the other flags. Throws
  // InputError or RunError.
  EngineProfile profile() const;
  // With an estimate for these chips and keys in place of the flags'.
  EngineProfile profile_on(const std::string& hardware, std::int64_t chips_per_worker,
                           const std::vector<std::pair<std::string, std::string>>& keys) const;

  // The same, with the keys that were given as flags. For a command in which --hardware serves only
  // the estimate.
  StatedProfile stated() const;

  // What the user should know of the model and of flags without effect, in sentences.
  std::vector<std::string> notes(const EngineProfile& profile) const;

  // Of both pools, for an estimate's chips.
  std::int64_t typed_workers() const { return with_flags(described({})).all_workers(); }
  const std::string& hardware() const { return model_.hardware(); }

 private:
  EngineProfile described(EngineProfile profile) const;
  EngineProfile with_flags(EngineProfile profile) const;
  // Null unless the key was given as a flag.
  const std::string* typed(std::string_view key) const;

  ModelFlags model_;
  std::optional<Path> file_;
  std::map<std::string, std::string, std::less<>> given_;  // By key.
};

}  // namespace reprise
