// Everything that can be compared, read into configurations.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/json.hpp"
#include "metrics/compare/configuration.hpp"
#include "metrics/compare/prices.hpp"

namespace reprise {

// A value for one configuration, for all with one kind of chip, or (with no target) for all.
template <class T>
struct Override {
  std::string target;
  T value;
};

struct Overrides {
  std::vector<Override<std::string>> hardware;
  std::vector<Override<int>> chips;
  std::vector<Override<double>> usd_per_chip_hour;
  std::vector<Override<double>> kw_per_chip;
  std::string price_basis = kDefaultPriceBasis;
};

// Each input is PATH or NAME=PATH. Inputs of one NAME make one configuration; other configurations
// of the same name become "PATH: name". Throws InputError.
std::vector<Configuration> read_configurations(const std::vector<std::string>& inputs,
                                               const Overrides& overrides);

// The readers behind it.
std::vector<Configuration> read_csv_configurations(const Path& file);
std::vector<Configuration> read_run_folders(const Path& folder);
std::vector<Configuration> read_inferencex_rows(const std::vector<Json>& rows);
bool is_inferencex_row(const Json& json);

// The one of that name, which is added if it is new. Throws InputError past the limit.
Configuration& configuration_named(std::vector<Configuration>& all, const std::string& name);

// Why a run with these counts is no fair point of a curve, by InferenceX's rule.
std::optional<std::string> too_many_failures(double successes, double failures);

}  // namespace reprise
