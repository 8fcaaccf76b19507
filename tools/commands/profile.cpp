#include "replay/run/live/profile.hpp"

#include <fmt/core.h>

#include <memory>

#include "base/progress.hpp"
#include "metrics/summary/repeats.hpp"
#include "replay/run/live/dry_run.hpp"
#include "replay/run/ranks/follow.hpp"
#include "replay/run/ranks/lead.hpp"
#include "replay/run/workload/result_folder.hpp"
#include "tools/cli/baseline_flags.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/print_result.hpp"
#include "tools/cli/target_flags.hpp"
#include "tools/cli/workload_flags.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostProfileRuns = 9'999;  // Their folders are numbered with four digits.

struct ProfileOptions {
  TargetFlags target;
  WorkloadFlags workload;
  BaselineFlags baseline;
  std::size_t runs = 1;
  bool vary_seed = false;
  bool dry_run = false;
  bool json = false;
};

int repeat_profile(const ProfileOptions& options, const Path& folder, WorkloadSettings workload,
                   const std::function<Summary(const WorkloadSettings&, const Path&)>& run_once) {
  std::vector<Path> folders;
  claim_result_folder(folder);
  try {
    for (bool whole = true; whole && folders.size() < options.runs;) {
      note(fmt::format("Run {} of {}", folders.size() + 1, options.runs));
      const Path into = folder / fmt::format("run_{:04}", folders.size() + 1);
      const Summary summary = run_once(workload, into);
      folders.push_back(into);
      note(summary_screen(summary));
      whole = !summary.partial();
      workload.seed += options.vary_seed ? 1 : 0;
    }
  } catch (const RunError& error) {
    if (folders.empty()) throw;
    note(error.what());
  }
  const Repeats repeats = summarize_runs(folders);
  if (!options.baseline.given())
    fmt::print("{}", options.json ? repeats_json(repeats) : repeats_screen(repeats));
  write_file(folder / "profile_export_runs.json", repeats_json(repeats));
  if (options.baseline.given()) return options.baseline.conclude(folder, options.json);
  return folders.size() < options.runs ? 1 : repeats.exit_status();
}

int run_profile_command(ProfileOptions& options) {
  options.baseline.supply(/*live=*/true);
  WorkloadSettings workload = options.workload.settings();
  const TargetSettings target = options.target.settings(workload);
  if (target.urls.empty()) {
    throw InputError{"there is no server to replay against",
                     "Give --url, such as http://localhost:8000. reprise demo needs none."};
  }
  if (options.runs == 0 || options.runs > kMostProfileRuns) {
    throw InputError{fmt::format("--num-profile-runs {} is out of range", options.runs),
                     "Give 1 to 9,999."};
  }
  if (options.dry_run) {
    if (options.json) throw InputError{"--dry-run has no summary for --json", "Keep one."};
    fmt::print("{}", dry_run(load_workload(workload), workload, target));
    return 0;
  }
  const auto ranks = Ranks::join();
  const Corpus corpus = load_workload(workload);
  if (ranks && ranks->rank() > 0) {
    follow_lead(*ranks, corpus, workload, target);
    return 0;
  }
  const Path folder = options.workload.folder();
  options.baseline.prepare(corpus, workload, folder, options.runs == 1);
  const auto run_once = [&](const WorkloadSettings& settings, const Path& into) {
    return run_profile(corpus, settings, target, into, share_lanes(ranks.get()));
  };
  if (options.runs > 1) return repeat_profile(options, folder, workload, run_once);
  const Summary summary = run_once(workload, folder);
  if (options.baseline.given()) return options.baseline.conclude(folder, options.json);
  return print_result(summary, folder, options.json);
}

Action define_profile(Flags& flags) {
  const auto options = std::make_shared<ProfileOptions>();
  flags.toggle("--dry-run", options->dry_run, "Print what would be sent, and send nothing");
  flags.toggle("--json", options->json, "Print the summary as JSON");
  options->target.define(flags);
  options->workload.define(flags);
  options->baseline.define(flags);
  flags.section("");
  flags.option("--num-profile-runs", options->runs, "N", "Repeat, for intervals across runs (1)");
  flags.toggle("--vary-seed-per-trial", options->vary_seed, "Each with other start points");
  return [options] { return run_profile_command(*options); };
}

const Command kProfileCommand{
    "profile", "Replay traces against a server and measure it",
    "reprise profile --url http://localhost:8000 --input-file traces.jsonl --concurrency 8",
    define_profile};

}  // namespace
}  // namespace reprise
