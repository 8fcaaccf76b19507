#include "metrics/compare/comparison.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"

namespace reprise {
namespace {

using Contenders = std::vector<Contender>;
using ContenderSet = std::vector<std::size_t>;

constexpr std::size_t kMostForAllPairs = 6;
constexpr std::size_t kMostLevels = 6;

double merit_near(const Contender& c, Merit merit, double x) {
  const double price = merit == Merit::per_dollar ? *c.configuration.usd_per_chip_hour : 1;
  return c.frontier.throughput_near(x) / price;
}

// The best for a target of at least `x`. One that is faster than that even in its slowest run
// counts with that run. Of equals, the first.
std::optional<std::size_t> leader_at(const Contenders& all, const ContenderSet& among, Merit merit,
                                     double x) {
  std::optional<std::size_t> best;
  for (const std::size_t i : among) {
    if (x > all[i].frontier.fastest()) continue;
    if (!best || merit_near(all[i], merit, x) > merit_near(all[*best], merit, x)) best = i;
  }
  return best;
}

// Every run of those contenders within the range, and even steps between the runs.
std::vector<double> probes_between(const Contenders& all, const ContenderSet& among, double from,
                                   double to) {
  std::set<double> knots{from, to};
  for (const std::size_t i : among) {
    for (const Measurement& m : all[i].frontier.points()) {
      knots.insert(std::clamp(m.interactivity, from, to));
    }
  }
  const std::size_t steps = std::clamp<std::size_t>(2000 / knots.size(), 1, 64);
  std::vector<double> probes{from};
  for (const double knot : knots) {
    const double start = probes.back();
    for (std::size_t i = 1; i <= steps && knot > start; ++i) {
      probes.push_back(std::lerp(start, knot, static_cast<double>(i) / static_cast<double>(steps)));
    }
  }
  return probes;
}

std::vector<Lead> leads_between(const Contenders& all, const ContenderSet& among, Merit merit,
                                double from, double to) {
  const auto leader = [&](double x) { return *leader_at(all, among, merit, x); };
  std::vector<Lead> leads{{from, from, leader(from)}};
  for (const double probe : probes_between(all, among, from, to)) {
    if (leader(probe) != leads.back().contender) {
      double& held = leads.back().to;
      double lost = probe;
      for (int i = 0; i < 50; ++i) {
        const double middle = (held + lost) / 2;
        (leader(middle) == leads.back().contender ? held : lost) = middle;
      }
      leads.push_back({held, probe, leader(probe)});
    }
    leads.back().to = probe;
  }
  return leads;
}

Interval shared_range(const Contender& a, const Contender& b) {
  return {std::max(a.frontier.slowest(), b.frontier.slowest()),
          std::min(a.frontier.fastest(), b.frontier.fastest())};
}

void add_crossovers(Comparison& c, std::size_t a, std::size_t b) {
  const Interval shared = shared_range(c.contenders[a], c.contenders[b]);
  const auto& price_a = c.contenders[a].configuration.usd_per_chip_hour;
  const auto& price_b = c.contenders[b].configuration.usd_per_chip_hour;
  for (const Merit merit : {Merit::per_chip, Merit::per_dollar}) {
    if (shared.low >= shared.high) return;
    if (merit == Merit::per_dollar && (!price_a || !price_b || price_a == price_b)) return;
    const auto leads = leads_between(c.contenders, {a, b}, merit, shared.low, shared.high);
    for (std::size_t i = 1; i < leads.size(); ++i) {
      // Curves that only touch at an end do not cross.
      const double margin = 1e-6 * (shared.high - shared.low);
      if (leads[i].from < shared.low + margin || leads[i].from > shared.high - margin) continue;
      c.crossovers.push_back({merit, leads[i].from, leads[i - 1].contender, leads[i].contender});
    }
  }
}

// From the least to the greatest interactivity that two contenders reach, or the only one.
Interval contested_range(const Contenders& all) {
  Interval range{HUGE_VAL, 0};
  for (std::size_t a = 0; a < all.size(); ++a) {
    for (std::size_t b = all.size() == 1 ? 0 : a + 1; b < all.size(); ++b) {
      const Interval shared = shared_range(all[a], all[b]);
      if (shared.low > shared.high) continue;
      range = {std::min(range.low, shared.low), std::max(range.high, shared.high)};
    }
  }
  return range;
}

std::vector<double> round_levels(Interval range) {
  if (range.low > range.high) return {};
  if (range.low == range.high) return {range.low};
  const double unit = std::pow(10, std::floor(std::log10(range.high - range.low)) - 1);
  for (const double multiple : {2, 5, 10, 20}) {
    const double step = multiple * unit;
    std::vector<double> levels;
    for (int i = 0; levels.size() <= kMostLevels; ++i) {
      const double level = as_printed((std::ceil(range.low / step) + i) * step, 12);
      if (level > range.high) return levels;
      levels.push_back(level);
    }
  }
  return {range.low};
}

void add_best_drafts(Comparison& c) {
  std::map<std::string, ContenderSet> families;
  for (std::size_t i = 0; i < c.contenders.size(); ++i) {
    const Configuration& configuration = c.contenders[i].configuration;
    if (configuration.draft_length) families[configuration.family].push_back(i);
  }
  for (const double level : c.levels) {
    for (const auto& [family, members] : families) {
      const auto best = leader_at(c.contenders, members, c.merit, level);
      if (best && members.size() > 1) c.best_drafts.push_back({level, *best});
    }
  }
}

void warn_of_differences(Comparison& c) {
  // Of each setting, the first contender to have each value.
  std::map<std::string, std::map<std::string, std::string>> holders;
  std::set<bool> simulated;
  std::string without_chips;
  for (const Contender& contender : c.contenders) {
    simulated.insert(contender.configuration.simulated);
    if (contender.configuration.chips == 0) without_chips += ", " + contender.name();
    for (const auto& [setting, values] : contender.configuration.settings) {
      for (const std::string& value : values) holders[setting].emplace(value, contender.name());
    }
  }
  for (const auto& [setting, values] : holders) {
    std::string list;
    for (const auto& [value, name] : values) list += fmt::format("; {} in {}", value, name);
    if (values.size() > 1)
      c.warnings.push_back("The runs differ in " + setting + ":" + list.substr(1) + ".");
  }
  if (simulated.size() > 1) c.warnings.emplace_back("Simulated runs stand beside measured ones.");
  if (without_chips.empty()) return;
  c.warnings.push_back(fmt::format(
      "No chip count is known for {}, so the whole server counts as one chip. Give --chips.",
      without_chips.substr(2)));
}

Merit fairest_merit(const Contenders& all) {
  std::set<std::optional<double>> prices;
  for (const Contender& c : all) prices.insert(c.configuration.usd_per_chip_hour);
  return prices.size() > 1 && !prices.contains(std::nullopt) ? Merit::per_dollar : Merit::per_chip;
}

std::size_t contender_named(const Contenders& all, const std::string& name) {
  std::string names;
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (name.empty() || all[i].name() == name) return i;
    names += ", " + all[i].name();
  }
  throw InputError{fmt::format("no configuration with a run is named \"{}\"", printable(name)),
                   "They are " + printable(names.substr(2)) + "."};
}

// "before: b200" and "after: b200" are namesakes.
std::vector<std::pair<std::size_t, std::size_t>> gated_pairs(const Comparison& c) {
  std::vector<std::pair<std::size_t, std::size_t>> namesakes;
  std::vector<std::pair<std::size_t, std::size_t>> with_baseline;
  std::map<std::string, std::size_t> first_of_name;
  const auto own_name = [&](std::size_t i) {
    const std::string& name = c.contenders[i].name();
    return name.substr(name.find(": ") + 1);
  };
  first_of_name[own_name(c.baseline)] = c.baseline;
  for (std::size_t i = 0; i < c.contenders.size(); ++i) {
    const std::size_t first = first_of_name.emplace(own_name(i), i).first->second;
    if (first != i) namesakes.emplace_back(first, i);
    if (i != c.baseline) with_baseline.emplace_back(c.baseline, i);
  }
  return namesakes.empty() ? with_baseline : namesakes;
}

std::optional<std::string> regression(const Comparison& c, std::size_t old, std::size_t now,
                                      double tolerance) {
  const Contender& base = c.contenders[old];
  const Contender& next = c.contenders[now];
  std::vector<double> levels = c.levels;
  std::erase_if(levels, [&](double level) { return !base.frontier.reaches(level); });
  if (const Interval shared = shared_range(base, next); !c.levels_given) {
    const double nearest = std::clamp(shared.low, base.frontier.slowest(), base.frontier.fastest());
    levels = probes_between(c.contenders, {old, now}, nearest, std::max(nearest, shared.high));
  }
  if (levels.empty()) {
    throw InputError{printable(base.name()) + " reaches none of the interactivities of --at",
                     fmt::format("Give one from {} to {}.", digits_text(base.frontier.slowest()),
                                 digits_text(base.frontier.fastest()))};
  }
  const auto share = [&](double x) {
    if (next.frontier.fastest() < x * (1 - tolerance)) return 0.0;
    return next.frontier.throughput_near(x) / base.frontier.throughput_near(x);
  };
  const double worst = *std::min_element(levels.begin(), levels.end(),
                                         [&](double a, double b) { return share(a) < share(b); });
  if (share(worst) >= 1 - tolerance - 1e-12) return std::nullopt;
  if (share(worst) == 0) {
    return fmt::format("{} does not reach {} tokens/s per user, which {} does.", next.name(),
                       digits_text(worst), base.name());
  }
  return fmt::format("{} gives {} fewer tokens/s per chip than {} at {} tokens/s per user{}.",
                     next.name(), share_text(1 - share(worst)), base.name(), digits_text(worst),
                     next.frontier.reaches(worst) ? "" : ", going by its nearest run");
}

}  // namespace

Comparison compare(std::vector<Configuration> configurations, std::vector<double> levels,
                   const std::string& baseline) {
  Comparison c{.levels_given = !levels.empty()};
  Interval range{HUGE_VAL, 0};
  for (Configuration& next : configurations) {
    for (const auto& warning : next.warnings)
      c.warnings.push_back(next.name + ": " + warning + ".");
    if (next.measurements.empty()) {
      c.without_runs.push_back(std::move(next));
      continue;
    }
    Frontier frontier{next.measurements};
    range = {std::min(range.low, frontier.slowest()), std::max(range.high, frontier.fastest())};
    c.contenders.push_back({std::move(next), std::move(frontier)});
  }
  if (c.contenders.empty()) {
    throw InputError{"there is no run to compare",
                     c.warnings.empty() ? "Give finished runs." : printable(c.warnings.front())};
  }
  c.baseline = contender_named(c.contenders, baseline);
  c.levels = c.levels_given ? std::move(levels) : round_levels(contested_range(c.contenders));
  c.merit = fairest_merit(c.contenders);
  ContenderSet all(c.contenders.size());
  std::iota(all.begin(), all.end(), 0);
  c.leads = leads_between(c.contenders, all, c.merit, range.low, range.high);
  for (const std::size_t a : all) {
    for (std::size_t b = a + 1; b < all.size(); ++b) {
      if (all.size() <= kMostForAllPairs || a == c.baseline || b == c.baseline)
        add_crossovers(c, a, b);
    }
  }
  add_best_drafts(c);
  warn_of_differences(c);
  return c;
}

std::vector<std::string> regressions(const Comparison& c, double tolerance) {
  if (c.contenders.size() + c.without_runs.size() < 2) {
    throw InputError{"--fail-if-worse needs two configurations",
                     "Give the baseline first, then what to check against it."};
  }
  std::vector<std::string> found;
  found.reserve(c.without_runs.size());
  for (const auto& failed : c.without_runs) found.push_back(failed.name + " has no usable run.");
  const auto pairs = gated_pairs(c);
  std::set<std::size_t> checked;
  for (const auto& [old, now] : pairs) {
    checked.insert({old, now});
    if (auto sentence = regression(c, old, now, tolerance)) found.push_back(std::move(*sentence));
  }
  for (std::size_t i = 0; i < c.contenders.size() && !pairs.empty(); ++i) {
    const Configuration& old = c.contenders[i].configuration;
    if (old.input == c.contenders[c.baseline].configuration.input && !checked.contains(i)) {
      found.push_back(old.name + " is missing from the later results.");
    }
  }
  return found;
}

}  // namespace reprise
