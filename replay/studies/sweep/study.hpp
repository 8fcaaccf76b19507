// A study file: the deployments to measure, and the flags of `reprise sweep` that they share.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/yaml_tree.hpp"
#include "metrics/compare/configuration.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/studies/sweep/combinations.hpp"
#include "replay/studies/sweep/search.hpp"
#include "replay/studies/sweep/server_process.hpp"

namespace reprise {

// What is left empty is taken from the flags.
struct Deployment {
  Configuration configuration;
  Path folder;  // Within the sweep's.

  std::optional<EngineProfile> engine;  // Makes it simulated.
  std::vector<std::string> urls;
  std::vector<std::string> metrics_urls;
  ServerCommand command;  // {port} stands for a free port, here and in the URLs.
  Duration startup_timeout = std::chrono::minutes{30};
  std::string model;
  std::string tokenizer;
  std::vector<std::string> gpu_telemetry;
  std::vector<std::size_t> concurrency;
  // One of the combinations that lists of engine keys make. It is simulated; its command and URLs
  // are for the study that confirms it.
  bool combination = false;
  SearchRange search;
};

// The simulated engine that the flags give on such chips. Empty and 0 stand for the flags' own.
using EngineOn = std::function<EngineProfile(
    const std::string& hardware, std::int64_t chips_per_worker, const EngineKeys& pools)>;

class Study {
 public:
  // Everything here throws InputError naming the line.
  explicit Study(const Path& file);

  // Keys are the flags' names, with dashes before them. Files are found from the study's folder.
  std::vector<YamlValue> options() const;

  // A configuration with draft lengths or other lists gives one for each combination. Simulated
  // ones start from `engine`, or without it from the defaults.
  std::vector<Deployment> deployments(const EngineOn& engine, bool real_text = false) const;

 private:
  Path folder_;
  YamlValue tree_;
};

// Whether `value` of that flag is a file, if it is looked for in `folder`.
bool names_a_file(const std::string& flag, const std::string& value, const Path& folder = {});

// With each `placeholder` in its URLs, arguments and variables replaced.
Deployment filled_in(Deployment deployment, const std::string& placeholder,
                     const std::string& value);

}  // namespace reprise
