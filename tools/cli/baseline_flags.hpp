// A run that repeats a saved one, to see whether a change made the server worse.
#pragma once

#include <optional>
#include <vector>

#include "replay/run/workload/workload.hpp"
#include "tools/cli/flags.hpp"

namespace reprise {

class BaselineFlags {
 public:
  void define(Flags& flags);
  bool given() const { return named_.has_value(); }

  // After parsing: gives each flag that was not typed the saved run's value. These three throw
  // InputError, and do nothing without a baseline.
  void supply(bool live);
  // Then for a simulation: as many chips for each of its workers as the saved run had.
  void supply_chips(std::int64_t workers);
  // Checks that the corpus is the saved run's, and lets a single run stop early.
  void prepare(const Corpus& corpus, WorkloadSettings& workload, const Path& folder,
               bool single) const;

  // Prints and saves the verdict on the runs in `folder`, with their warnings. Returns the exit
  // status.
  int conclude(const Path& folder, bool json) const;

 private:
  void supply_corpus(const RunInfo& run);

  std::optional<Flags> flags_;
  std::optional<Path> named_;
  std::optional<double> threshold_;
  bool whole_window_ = false;
  std::vector<Path> runs_;
};

}  // namespace reprise
