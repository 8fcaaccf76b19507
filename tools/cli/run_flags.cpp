#include "tools/cli/run_flags.hpp"

#include <fmt/core.h>

#include "base/progress.hpp"
#include "metrics/summary/repeats.hpp"
#include "metrics/summary/slo.hpp"
#include "replay/run/workload/result_folder.hpp"
#include "tools/cli/print_result.hpp"

namespace reprise {

void RunFlags::define(Flags& flags) {
  workload_.define(flags);
  flags.section("Result");
  flags.parsed("--slo", "LIMITS", "Say whether the run meets these, as in 'p90_ttft<=2s'",
               [this](const std::string& typed) { slo_ = parse_slo(typed).typed; });
  flags.toggle("--json", json_, "Print the summary as JSON");
  baseline_.define(flags);
  flags.section("");
  flags.option("--num-profile-runs", runs_, "N", "Repeat, for intervals across runs (1)");
  flags.toggle("--vary-seed-per-trial", vary_seed_, "Each with other start points");
}

WorkloadSettings RunFlags::settings() const {
  check_repeats(runs_);
  WorkloadSettings settings = workload_.settings();
  settings.slo = slo_;
  return settings;
}

int RunFlags::run(const Corpus& corpus, WorkloadSettings workload, const RunOnce& once) const {
  const Path folder = workload_.folder();
  baseline_.prepare(corpus, workload, folder, runs_ == 1);
  if (runs_ > 1) return repeat(workload, folder, once);
  const Summary summary = once(workload, folder);
  return baseline_.given() ? baseline_.conclude(folder, json_)
                           : print_result(summary, folder, json_);
}

int RunFlags::repeat(WorkloadSettings workload, const Path& folder, const RunOnce& once) const {
  std::vector<Path> folders;
  claim_result_folder(folder);
  try {
    for (bool whole = true; whole && folders.size() < runs_;) {
      note(fmt::format("Run {} of {}", folders.size() + 1, runs_));
      const Path into = folder / repeat_name(folders.size());
      const Summary summary = once(workload, into);
      folders.push_back(into);
      note(summary_screen(summary));
      whole = !summary.partial();
      workload.seed += vary_seed_ ? 1 : 0;
    }
  } catch (const RunError& error) {
    if (folders.empty()) throw;
    note(error.what());
  }
  const Repeats repeats = summarize_runs(folders);
  if (!baseline_.given()) fmt::print("{}", json_ ? repeats_json(repeats) : repeats_screen(repeats));
  write_file(folder / "profile_export_runs.json", repeats_json(repeats));
  if (baseline_.given()) return baseline_.conclude(folder, json_);
  return folders.size() < runs_ ? 1 : repeats.exit_status();
}

}  // namespace reprise
