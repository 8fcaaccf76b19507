#include "replay/studies/cache/cache.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "base/inputs.hpp"
#include "base/progress.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/studies/cache/cache_output.hpp"
#include "replay/studies/cache/cache_run.hpp"
#include "replay/studies/cache/cache_saved.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/model_flags.hpp"
#include "tools/cli/trace_input.hpp"
#include "tools/cli/workload_flags.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostStudyLanes = 10'000;
constexpr std::size_t kMostStudyWorkers = 1024;

struct CacheOptions {
  CacheStudySettings settings;
  std::vector<Path> inputs;
  std::vector<std::string> capacities;
  std::string cpu_capacity = "0";
  std::vector<std::string> policies;
  std::vector<std::string> routings;
  ModelFlags model;
  std::optional<Path> output;
  bool json = false;
  bool csv = false;
};

void check_cache_options(const CacheOptions& options) {
  const CacheStudySettings& settings = options.settings;
  require(!options.inputs.empty(), "there is nothing to study", "Name traces or a run's folder.");
  for (const std::size_t lanes : settings.concurrency) {
    require(lanes >= 1 && lanes <= kMostStudyLanes, "--concurrency is out of range",
            "Give 1 to 10,000 lanes.");
  }
  const std::size_t workers = settings.workers.value_or(1);
  require(workers >= 1 && workers <= kMostStudyWorkers, "--workers is out of range",
          "Give 1 to 1,024.");
  require(settings.block_size != Tokens{} && settings.bytes_per_token != 0,
          "a block or a token cannot be of size 0", "Give a value above 0.");
  require(options.routings.empty() || workers > 1, "--routing needs several workers",
          "Add --workers, such as --workers 8.");
  require(!options.model.given() || !settings.bytes_per_token,
          "--model-config and --bytes-per-token both size a token", "Keep one.");
  require(!options.json || !options.csv, "--json and --csv both want standard output",
          "Keep one, or save both with --output.");
}

CacheStudySettings cache_settings(CacheOptions options, const Flags& flags) {
  check_cache_options(options);
  CacheStudySettings& settings = options.settings;
  for (const Path& input : options.inputs) {
    if (!is_run_folder(unpacked_input(input))) {
      settings.traces.push_back(input);
      continue;
    }
    require(!settings.run, "two runs have no common order", "Name one.");
    require(!settings.shapes_lanes(), "a run has its own lanes, window and think times",
            "Name only traces to vary them.");
    settings.run = unpacked_input(input);
  }
  if (const auto& layout = options.model.layout()) {
    settings.bytes_per_token = layout->bytes_per_token();
    note(layout_text(*layout));
    if (layout->has_checkpoints()) {
      note("This study counts only the bytes for each token; reprise simulate counts all.");
    }
  }
  for (const std::string& typed : options.capacities) {
    settings.capacities.push_back(parse_capacity(typed, settings.bytes_per_token.value_or(0)));
  }
  settings.cpu_capacity =
      parse_capacity(options.cpu_capacity, settings.bytes_per_token.value_or(0));
  if (options.policies.empty()) options.policies = {flags.given("--ttl") ? "ttl" : "lru"};
  for (const std::string& name : options.policies) {
    settings.policies.push_back(find_cache_policy(name));
  }
  require(
      !flags.given("--ttl") || std::any_of(settings.policies.begin(), settings.policies.end(),
                                           [](const NamedPolicy& p) { return p.name == "ttl"; }),
      "--ttl applies only to the policy ttl", "Add it to --policy.");
  if (options.routings.empty()) options.routings = {"round-robin", "prefix", "sticky"};
  for (const std::string& name : options.routings) {
    settings.routers.push_back(find_router(name));
  }
  return settings;
}

int run_cache(const CacheOptions& options, const Flags& flags) {
  const CacheStudySettings settings = cache_settings(options, flags);
  const CacheStudyResult result = study_cache(settings);
  const auto format = options.json ? cache_json : options.csv ? cache_csv : cache_screen;
  fmt::print("{}", format(settings, result));
  if (const auto& folder = options.output) {
    const Path page = save_cache_study(settings, result, *folder);
    write_file(*folder / "cache.csv", cache_csv(settings, result));
    write_file(*folder / "cache.json", cache_json(settings, result));
    note(fmt::format("Wrote {}, and cache.csv and cache.json beside it", page.string()));
  }
  return 0;
}

void define_cache_load(Flags& flags, CacheStudySettings& settings) {
  flags.section("Load");
  flags.list("-c,--concurrency", settings.concurrency, "N,...", "Lanes; a curve for each (1)");
  flags.option("--benchmark-duration", settings.order.window, "TIME",
               "Count this window of an AgentX replay (every trace once)");
  flags.option("--max-context-length", settings.limits.max_context, "TOKENS",
               "Drop each trace that ever needs more");
  define_think_time_flags(flags, settings.order.lanes);
  flags.option("--random-seed,--seed", settings.order.seed, "N", "Of a window's start points (42)");
}

Action define_cache(Flags& flags) {
  const auto options = std::make_shared<CacheOptions>();
  CacheStudySettings& settings = options->settings;
  define_inputs(flags, options->inputs, "Traces in any format, a run's folder, or both");
  flags.option("-o,--output", options->output, "DIR", "Also save a page, CSV and JSON there");
  flags.toggle("--json", options->json, "Print JSON");
  flags.toggle("--csv", options->csv, "Print CSV");
  flags.section("Cache");
  flags.list("--capacity", options->capacities, "SIZE,...",
             "Per worker: 3M tokens, or 400GB (a range)");
  flags.list("--policy", options->policies, "NAME,...", "lru, fifo, ttl or optimal (lru)");
  flags.option("--ttl", settings.time_to_live, "TIME", "Life of an unused block under ttl (5m)");
  flags.option("--cpu-capacity", options->cpu_capacity, "SIZE", "Of a second tier, per worker (0)");
  flags.option("--workers", settings.workers, "N", "Each with a cache of its own (1)");
  flags.list("--routing", options->routings, "NAME,...",
             "round-robin, prefix, sticky, least-loaded or kv (the first three)");
  flags.option("--block-size", settings.block_size, "TOKENS", "The engine's (that of the traces)");
  flags.section("Bytes");
  options->model.define(flags);
  flags.option("--bytes-per-token", settings.bytes_per_token, "N", "In place of a config");
  define_cache_load(flags, settings);
  return [options, flags] { return run_cache(*options, flags); };
}

const Command kCacheCommand{"cache", "Find the hit rate at every KV cache size",
                            "reprise cache traces/ --concurrency 32,200 --capacity 3M,20M",
                            define_cache};

}  // namespace
}  // namespace reprise
