#include "replay/run/simulated/simulate.hpp"

#include <fmt/core.h>

#include <memory>

#include "base/progress.hpp"
#include "metrics/summary/extrapolation.hpp"
#include "replay/studies/calibration/calibrate.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/engine_flags.hpp"
#include "tools/cli/run_flags.hpp"

namespace reprise {
namespace {

struct SimulateOptions {
  RunFlags run;
  EngineFlags engine;
  std::vector<Path> runs;
  std::optional<Path> saved_profile;
  std::optional<Path> truth;
};

// With its notes as comments.
std::string calibration_yaml(const Calibration& calibration) {
  std::string yaml;
  for (const std::string& line : calibration.notes) yaml += "# " + line + "\n";
  if (const double error = calibration.profile.estimate_error; error > 0) {
    yaml += "# " + estimate_text(error) + "\n";
  }
  return yaml + to_yaml(calibration.profile);
}

int run_simulate(SimulateOptions& options, const Flags& flags) {
  options.run.supply(/*live=*/false);
  if (!options.engine.hardware().empty()) options.run.supply_chips(options.engine.typed_workers());
  const StatedProfile stated = options.engine.stated();
  Calibration engine = options.runs.empty()
                           ? Calibration{stated.base, options.engine.notes(stated.base)}
                           : calibrate(options.runs, stated);
  if (options.saved_profile) write_file(*options.saved_profile, calibration_yaml(engine));
  // Any of these means that a run is wanted, and not only a profile.
  bool runs_workload =
      options.runs.empty() && !options.saved_profile && !flags.given("--model-config");
  for (const char* name : {"--input-file", "--public-dataset", "--hf-weka-dataset", "--isl",
                           "--concurrency", "--output", "--json"}) {
    runs_workload |= flags.given(name);
  }
  if (!runs_workload) {
    fmt::print("{}", calibration_yaml(engine));
    return 0;
  }
  for (const std::string& line : engine.notes) note(line);
  options.run.supply_chips(engine.profile.all_workers());
  const WorkloadSettings workload = options.run.settings();
  if (options.run.repeats_one_seed() && engine.profile.step_jitter == 0) {
    throw InputError{"the repeats would all be the same, and their interval empty",
                     "Add --vary-seed-per-trial or --step-jitter."};
  }
  const Corpus corpus = load_workload(workload);
  return options.run.run(corpus, workload, [&](const WorkloadSettings& load, const Path& folder) {
    Summary summary = run_simulation(corpus, load, engine.profile, folder, options.truth);
    ++engine.profile.jitter_seed;  // A repeat has other noise, as on a real server.
    return summary;
  });
}

Action define_simulate(Flags& flags) {
  const auto options = std::make_shared<SimulateOptions>();
  options->run.define(flags);
  flags.section("Calibration");
  flags
      .option("--calibrate", options->runs, "PATH...",
              "Fit the engine to runs of a real server, or to published results")
      .repeatable(/*greedy=*/true);
  flags.option("--save-profile", options->saved_profile, "FILE",
               "Write the engine's profile as YAML");
  options->engine.define(flags);
  flags.option("--truth", options->truth, "FILE", "Save why each request waited and missed");
  return [options, flags] { return run_simulate(*options, flags); };
}

const Command kSimulateCommand{
    "simulate", "Replay against a simulated engine, in virtual time",
    "reprise simulate --input-file traces/ --concurrency 200 --kv-capacity 20M", define_simulate};

}  // namespace
}  // namespace reprise
