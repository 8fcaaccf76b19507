#include "replay/run/simulated/simulate.hpp"

#include <fmt/core.h>

#include <memory>

#include "base/progress.hpp"
#include "metrics/summary/repeats.hpp"
#include "replay/studies/calibration/calibrate.hpp"
#include "tools/cli/baseline_flags.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/engine_flags.hpp"
#include "tools/cli/print_result.hpp"
#include "tools/cli/workload_flags.hpp"

namespace reprise {
namespace {

struct SimulateOptions {
  WorkloadFlags workload;
  EngineFlags engine;
  BaselineFlags baseline;
  std::vector<Path> runs;
  std::optional<Path> saved_profile;
  bool json = false;
};

// With its notes as comments.
std::string calibration_yaml(const Calibration& calibration) {
  std::string yaml;
  for (const std::string& line : calibration.notes) yaml += "# " + line + "\n";
  return yaml + to_yaml(calibration.profile);
}

int run_simulate(SimulateOptions& options, const Flags& flags) {
  options.baseline.supply(/*live=*/false);
  Calibration engine{options.engine.profile(), {}};
  if (!options.runs.empty()) {
    engine = calibrate(runs_below(options.runs), engine.profile);
    engine.profile = options.engine.overriding(engine.profile);
  }
  if (options.saved_profile) write_file(*options.saved_profile, calibration_yaml(engine));
  // Any of these means that a run is wanted, and not only a profile.
  bool runs_workload = options.runs.empty() && !options.saved_profile;
  for (const char* name : {"--input-file", "--public-dataset", "--hf-weka-dataset", "--isl",
                           "--concurrency", "--output", "--json"}) {
    runs_workload |= flags.given(name);
  }
  if (!runs_workload) {
    fmt::print("{}", calibration_yaml(engine));
    return 0;
  }
  for (const std::string& line : engine.notes) note(line);
  WorkloadSettings workload = options.workload.settings();
  const Path folder = options.workload.folder();
  const Corpus corpus = load_workload(workload);
  options.baseline.prepare(corpus, workload, folder, /*single=*/true);
  const Summary summary = run_simulation(corpus, workload, engine.profile, folder);
  if (options.baseline.given()) return options.baseline.conclude(folder, options.json);
  return print_result(summary, folder, options.json);
}

Action define_simulate(Flags& flags) {
  const auto options = std::make_shared<SimulateOptions>();
  flags.toggle("--json", options->json, "Print the summary as JSON");
  options->workload.define(flags);
  options->baseline.define(flags);
  flags.section("Calibration");
  flags
      .option("--calibrate", options->runs, "RUN...",
              "Fit the engine to these runs of a real server")
      .repeatable(/*greedy=*/true);
  flags.option("--save-profile", options->saved_profile, "FILE",
               "Write the engine's profile as YAML");
  options->engine.define(flags);
  return [options, flags] { return run_simulate(*options, flags); };
}

const Command kSimulateCommand{
    "simulate", "Replay against a simulated engine, in virtual time",
    "reprise simulate --input-file traces/ --concurrency 200 --kv-capacity 20M", define_simulate};

}  // namespace
}  // namespace reprise
