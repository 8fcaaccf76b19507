// What profile and simulate share: the load, a target, a baseline, repeats, and how they end.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "metrics/summary/summary.hpp"
#include "tools/cli/baseline_flags.hpp"
#include "tools/cli/workload_flags.hpp"

namespace reprise {

using RunOnce = std::function<Summary(const WorkloadSettings&, const Path& folder)>;

class RunFlags {
 public:
  void define(Flags& flags);
  bool json() const { return json_; }
  bool repeats_one_seed() const { return runs_ > 1 && !vary_seed_; }

  // After parsing, and before any other flag is read, since a baseline supplies them. Throws
  // InputError.
  void supply(bool live) { baseline_.supply(live); }
  void supply_chips(std::int64_t workers) { baseline_.supply_chips(workers); }
  WorkloadSettings settings() const;

  // Makes the runs, prints their result, and returns the exit status.
  int run(const Corpus& corpus, WorkloadSettings workload, const RunOnce& once) const;

 private:
  int repeat(WorkloadSettings workload, const Path& folder, const RunOnce& once) const;

  WorkloadFlags workload_;
  BaselineFlags baseline_;
  std::string slo_;
  std::size_t runs_ = 1;
  bool vary_seed_ = false;
  bool json_ = false;
};

}  // namespace reprise
