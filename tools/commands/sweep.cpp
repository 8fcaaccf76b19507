#include "replay/studies/sweep/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <set>

#include "base/progress.hpp"
#include "metrics/page/plain.hpp"
#include "metrics/summary/repeats.hpp"
#include "replay/run/ranks/follow.hpp"
#include "replay/run/ranks/lead.hpp"
#include "replay/schedule/sessions.hpp"
#include "replay/studies/sweep/deployed.hpp"
#include "replay/studies/sweep/deployment_costs.hpp"
#include "replay/studies/sweep/outline.hpp"
#include "replay/studies/sweep/sweep_csv.hpp"
#include "replay/studies/sweep/sweep_page.hpp"
#include "tools/cli/command.hpp"
#include "tools/cli/comparison_flags.hpp"
#include "tools/cli/engine_flags.hpp"
#include "tools/cli/print_diff.hpp"
#include "tools/cli/target_flags.hpp"
#include "tools/cli/workload_flags.hpp"

namespace reprise {
namespace {

const char* const kCostSection = "Costs (NAME is a configuration or a chip)";

struct SweepOptions {
  Flags flags;
  std::optional<Path> study;
  SweepSettings settings;
  SearchRange search;
  Overrides prices;
  TeamFlags team;
  bool simulate = false;
  bool dry_run = false;
  std::string baseline;
  FormatFlags format;
  WorkloadFlags workload;
  TargetFlags target;
  EngineFlags engine;
};

std::vector<Deployment> chosen_deployments(SweepOptions& o) {
  if (!o.study) {
    if (o.simulate == o.target.has_url()) {
      throw InputError{"a sweep needs one thing to measure",
                       "Give --url, --simulate or a study file."};
    }
    return {{.engine = o.simulate ? std::optional{o.engine.profile()} : std::nullopt}};
  }
  const Study study{*o.study};
  for (const YamlValue& option : study.options()) {
    const std::vector<std::string> values = option.texts();
    option.at_line([&] { o.flags.supply(option.key, values); });
  }
  if (o.simulate || o.target.has_url()) {
    throw InputError{"--url and --simulate do not go with a study",
                     "Put them in each of its configurations."};
  }
  return study.deployments(std::bind_front(&EngineFlags::profile_on, &o.engine),
                           o.flags.given("--real-text"));
}

// Ratios and verdicts refer to the first.
void put_first(std::vector<Deployment>& all, const std::string& name) {
  const auto named = std::ranges::find_if(
      all, [&](const Deployment& d) { return !d.combination && d.configuration.name == name; });
  if (named == all.end()) {
    throw InputError{
        {"--baseline"},
        fmt::format("no configuration without lists is named \"{}\"", printable(name)),
        "Name one of the study. To set a sweep against a saved one, use reprise compare."};
  }
  std::rotate(all.begin(), named, named + 1);
}

// Combinations are compared by their capacities, so these must be found closely and in full.
SearchRange search_range(const Deployment& d, const SweepOptions& o) {
  constexpr std::size_t kCombinationRuns = 12;
  SearchRange range = o.search;
  if (d.combination && !o.flags.given("--max-runs")) range.runs = kCombinationRuns;
  if (d.combination && d.engine && !o.flags.given("--max-concurrency"))
    range.most *= static_cast<std::size_t>(d.engine->workers);
  if (!o.settings.session_rates.empty())
    range.most = std::max(range.least, std::min(range.most, kMostSessions));
  return range;
}

void check_combinations(const SweepSettings& s) {
  std::set<bool> priced;
  for (const Deployment& d : s.deployments) {
    if (!d.combination) continue;
    if (!s.searches(d) || s.slo.limits.empty() || s.isl.size() > 1 || s.osl.size() > 1) {
      throw InputError{"a study with lists of engine keys searches for one target on one workload",
                       "Give --slo, and no list of concurrencies, rates or lengths."};
    }
    if (d.configuration.chips == 0) {
      throw InputError{"combinations are ranked by cost, and their chips are not known",
                       "Give chips_per_worker in " + printable(d.configuration.name) + "."};
    }
    Configuration c = d.configuration;
    apply_price_table(c, s.price_basis);
    priced.insert(c.price().has_value());
  }
  if (priced.size() < 2) return;
  throw InputError{"only some of the combinations have a price",
                   "Give hardware or price in each configuration with lists, or in none."};
}

void check_rates(const SweepSettings& s) {
  if (s.session_rates.empty()) return;
  if (!s.concurrency.empty() || std::ranges::any_of(s.deployments, [](const Deployment& d) {
        return !d.concurrency.empty();
      })) {
    throw InputError{"--session-rate takes the place of concurrency", "Give one of them."};
  }
}

std::optional<Team> chosen_team(const SweepOptions& o) {
  const WorkloadSettings& workload = o.settings.workload;
  const bool agents = workload.replays_in_lanes() || workload.session_rate;
  if (agents && !o.settings.slo.limits.empty()) return team_of(o.team, workload.inputs);
  if (!o.team.any()) return std::nullopt;
  throw InputError{"developers are counted at a target, from sessions with their think time",
                   "Give --slo, and neither --isl nor --fixed-schedule."};
}

void check_sweep(const SweepSettings& s, const SearchRange& range, const Flags& flags) {
  check_rates(s);
  check_combinations(s);
  check_repeats(s.repeats);
  const bool searches =
      std::ranges::any_of(s.deployments, [&](const Deployment& d) { return s.searches(d); });
  if (searches && s.slo.limits.empty()) {
    throw InputError{"there is nothing to sweep over",
                     "Give --concurrency 1,4,16, or --slo to search."};
  }
  if (s.threshold && (searches || s.deployments.size() < 2)) {
    throw InputError{
        "--fail-if-worse sets a study's configurations against its first, at the same loads",
        "Give a study of two or more, and a list of concurrencies or session rates."};
  }
  if (s.stop_early && s.threshold.has_value() == !s.slo.limits.empty()) {
    throw InputError{"--stop-early needs one question to answer",
                     "Give either --slo or --fail-if-worse with it."};
  }
  if (searches && (s.workload.request_rate || s.workload.fixed_schedule)) {
    throw InputError{"with set arrival times, concurrency is only a cap and no measure of load",
                     "Search without --request-rate and --fixed-schedule."};
  }
  for (const std::string name : {"--min-concurrency", "--max-concurrency", "--max-runs"}) {
    if (!searches && flags.given(name)) {
      throw InputError{name + " applies only to a search", "Leave it or --concurrency out."};
    }
  }
  if (range.least < 1 || range.least > range.most || range.most > 1'000'000 || range.runs < 1) {
    throw InputError{
        "the search has no room",
        "Keep 1 <= --min-concurrency <= --max-concurrency <= 1M, and --max-runs above 0."};
  }
}

// Every rank loads one workload and knows one set of URLs for the whole sweep.
void check_for_ranks(const SweepSettings& s) {
  const auto refuse_if = [](bool holds, const char* what, const char* remedy) {
    if (holds) throw InputError{fmt::format("several ranks cannot share {}", what), remedy};
  };
  const Deployment& first = s.deployments.front();
  refuse_if(s.deployments.size() > 1, "a study of several configurations",
            "Start it without mpirun or srun, or sweep each server with --url and join the results "
            "with reprise compare.");
  refuse_if(first.engine.has_value(), "a simulated sweep", "Start it without mpirun or srun.");
  refuse_if(!first.command.arguments.empty(), "a study that starts its own server",
            "Start the server first, and give its address with --url.");
  refuse_if(s.isl.size() > 1 || s.osl.size() > 1, "a grid of --isl and --osl",
            "Run one sweep for each pair of lengths.");
  refuse_if(s.vary_seed, "--vary-seed-per-trial in a sweep",
            "Run one sweep for each --random-seed.");
}

std::string sweep_output(const SweepResult& result, const FormatFlags& format) {
  if (format.json) return sweep_json(result);
  if (format.csv) return sweep_csv(result);
  return (format.markdown ? page::to_markdown : page::to_terminal)(sweep_page(result));
}

int run_sweep_command(SweepOptions& o) {
  SweepSettings& s = o.settings;
  s.deployments = chosen_deployments(o);
  o.format.check();
  if (!o.baseline.empty()) put_first(s.deployments, o.baseline);
  s.workload = o.workload.first_settings();
  s.target = o.target.settings(s.workload);
  s.concurrency = o.workload.concurrency;
  s.isl = o.workload.isl;
  s.osl = o.workload.osl;
  s.folder = o.workload.folder();
  s.session_rates = o.workload.session_rate;
  s.price_basis = o.prices.price_basis;
  s.typed = o.flags.all_typed();
  if (!o.engine.hardware().empty()) o.prices.hardware.push_back({"", o.engine.hardware()});
  add_costs(s.deployments, o.prices, s.workload.chips, o.engine.profile().all_workers());
  for (Deployment& d : s.deployments) d.search = search_range(d, o);
  check_sweep(s, o.search, o.flags);
  s.team = chosen_team(o);
  if (o.dry_run) {
    if (o.format.json) throw InputError{"--dry-run has no result for --json", "Keep one."};
    fmt::print("{}", sweep_outline(s));
    return 0;
  }
  const auto ranks = Ranks::join();
  if (ranks) check_for_ranks(s);
  if (ranks && ranks->rank() > 0) {
    follow_lead(*ranks, load_workload(s.workload), s.workload,
                target_of(s.deployments.front(), s.target));
    return 0;
  }
  s.sharing = share_lanes(ranks.get());
  note(fmt::format("If the sweep is stopped, the same command with -o {} resumes it.",
                   s.folder.string()));
  const SweepResult result = run_sweep(s);
  fmt::print("{}", sweep_output(result, o.format));
  std::fflush(stdout);
  note("Page: " + (s.folder / page::kFileName).string());
  return result.exit_status();
}

void define_team_flags(Flags& flags, TeamFlags& team) {
  const auto add = [&]<class T>(const char* name, std::optional<T>& to, const char* help) {
    flags.parsed(name, "N", help, [&to](const std::string& typed) { to = above_zero<T>(typed); });
  };
  flags.section("People, with --slo");
  add("--developers", team.developers, "Also give the replicas that so many need");
  add("--agent-hours", team.agent_hours, "Of a developer in a working day (from the logs)");
  add("--peak-factor", team.peak_factor, "Busiest hour over that day's mean (from the logs)");
  add("--logged-developers", team.logged_developers, "How many people's logs those are (1)");
}

Action define_sweep(Flags& flags) {
  auto o = std::make_shared<SweepOptions>(SweepOptions{flags});
  SweepSettings& s = o->settings;
  flags.option("study", o->study, "FILE", "Several configurations in YAML; flags override it");
  flags.section("Sweep (--concurrency, --session-rate, --isl and --osl take lists)");
  flags.parsed("--slo", "LIMITS", "Search for the capacity, or judge each --concurrency",
               [&s](const std::string& typed) { s.slo = parse_slo(typed); });
  flags.option("--max-concurrency", o->search.most, "N", "Of the search (1024)");
  flags.parsed("--fail-if-worse", "2%",
               "In a study: exit 1 if a configuration is worse than the first",
               [&s](const std::string& typed) { s.threshold = parse_threshold(typed); });
  flags.toggle("--stop-early", s.stop_early,
               "End a run once that is known, or --slo is surely missed");
  flags.toggle("--reset-cache", s.reset_cache, "Empty the server's prefix cache before each run");
  flags.toggle("--simulate", o->simulate, "Run in virtual time on the simulated engine");
  flags.toggle("--dry-run", o->dry_run, "Print what would be started and sent, and do neither");
  o->format.define(flags);
  flags.section(kCostSection);
  define_price_flags(flags, o->prices);
  define_team_flags(flags, o->team);
  flags.section("");
  flags.option("--min-concurrency", o->search.least, "N", "Of the search (1)");
  flags.option("--max-runs", o->search.runs, "N", "Of the search (8)");
  flags.option("--num-profile-runs", s.repeats, "N",
               "Repeats of each run; all must meet --slo (1)");
  flags.toggle("--vary-seed-per-trial", s.vary_seed, "Each with other start points");
  flags.list("--at", s.levels, "X,...", "Interactivities at which to give throughput and cost");
  define_axis_flags(flags, s.rule);
  flags.option("--baseline", o->baseline, "NAME", "The configuration to put first");
  o->workload.define(flags);
  o->target.define(flags);
  o->engine.define(flags, "");
  flags.section(kCostSection);
  flags.describe("--chips", "Of the whole deployment");
  flags.describe("--hardware",
                 "For its price and power, and an estimate with --model-config: h200, ...");
  return [o] { return run_sweep_command(*o); };
}

const Command kSweepCommand{
    "sweep", "Run many concurrencies, find a capacity, or run a study",
    "reprise sweep -i traces/ --url localhost:8000 --slo 'p90_interactivity>=50,p90_ttft<=2s'",
    define_sweep};

}  // namespace
}  // namespace reprise
