// One deployment, and the runs that trace its curve of throughput against interactivity.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "base/statistics.hpp"

namespace reprise {

struct Summary;

// A sweep leaves one beside its run folders.
inline constexpr const char* kConfigurationFile = "configuration.json";

struct Measurement {
  double interactivity = 0;  // P90, tokens/s per user.
  double throughput = 0;     // Tokens/s per chip, cached tokens included.
  std::optional<Interval> interactivity_interval;
  std::optional<Interval> throughput_interval;
  std::optional<double> ttft_s;        // P90.
  std::optional<double> cached_share;  // Of all tokens, output too.
  std::optional<double> lanes;
};

struct Configuration {
  std::string name;
  std::string hardware;   // A chip of the price table, or empty.
  int chips = 0;          // 0: not given.
  bool per_chip = false;  // Its figures came per chip, so no count can be applied to them.
  std::size_t input = 0;  // Which of the compared inputs it came from.
  std::optional<double> usd_per_chip_hour;
  std::optional<double> kw_per_chip;
  std::string price_source;  // Empty: the user gave the price.

  std::string family;               // What configurations that differ only in draft length share.
  std::optional<int> draft_length;  // 0: no speculation.
  std::optional<double> acceptance_length;  // The one that the server was told to force.

  bool simulated = false;
  std::vector<Measurement> measurements;
  // The values seen of each setting that should be the same in all runs that are compared.
  std::map<std::string, std::vector<std::string>> settings;
  std::vector<std::string> warnings;

  void note_setting(const std::string& setting, const std::string& value);
};

// Adds one of our runs, unless it is no fair point of a curve; then it adds a warning.
void add_run(Configuration& configuration, const Summary& summary, const std::string& run_name);

// A sentence if the server's counters do not confirm the acceptance length it was told to force.
std::optional<std::string> acceptance_mismatch(double intended, std::optional<double> measured);

Json configuration_json(const Configuration& configuration);

// Throws InputError naming `file`.
Configuration configuration_from(const Json& json, const Path& file);

}  // namespace reprise
