#include "replay/studies/calibration/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/percentile.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"

namespace reprise {
namespace {

constexpr double kHitTolerance = 0.03;
constexpr double kSpeedTolerance = 0.1;
constexpr double kTtftTolerance = 0.25;

double misfit_of(const CheckedFigure& figure) {
  const double error = figure.share ? figure.error() : std::log1p(std::max(figure.error(), -0.999));
  return std::abs(error) / figure.tolerance;
}

}  // namespace

double RunCheck::cache_misfit() const {
  const auto hits = std::ranges::find(figures, true, &CheckedFigure::share);
  return hits == figures.end() ? 0 : misfit_of(*hits) + misplaced_hits / kHitTolerance;
}

double RunCheck::misfit() const {
  double sum = 0;
  for (const CheckedFigure& figure : figures) sum += misfit_of(figure);
  return sum;
}

RunCheck check_run(const ObservedRun& run, const EngineProfile& profile) {
  const std::vector<Served> served = replay(run.logged, profile);
  const ServedFigures real = figures_of(run.logged, run.served);
  const ServedFigures simulated = figures_of(run.logged, served);
  RunCheck check{run.name};
  const auto add = [&](const CheckedFigure& figure) {
    if (figure.measured > 0 || figure.share) check.figures.push_back(figure);
  };
  if (real.ttft_ms.empty()) return check;
  const double throughput = run.summary.headline.total_tokens_per_s.value.value_or(0);
  add({"Total tokens/s", throughput,
       throughput * ratio(real.lane_seconds, simulated.lane_seconds).value_or(0), kSpeedTolerance});
  if (!real.itl_ms.empty() && !simulated.itl_ms.empty()) {
    for (const auto& [name, q] :
         {std::pair{"P50 interactivity", 0.5}, {"P90 interactivity", 0.9}}) {
      add({name, 1e3 / percentile(real.itl_ms, q), 1e3 / percentile(simulated.itl_ms, q),
           kSpeedTolerance});
    }
  }
  for (const auto& [name, q] : {std::pair{"TTFT P50, ms", 0.5}, {"TTFT P90, ms", 0.9}}) {
    add({name, percentile(real.ttft_ms, q), percentile(simulated.ttft_ms, q), kTtftTolerance});
  }
  if (!run.summary.headline.cache_hit.value || run.summary.diagnostics.cache.impossible)
    return check;
  add({"Cache hits", real.cache_hit, simulated.cache_hit, kHitTolerance, true});
  Tokens prompts;
  Tokens misplaced;
  for (std::size_t i = 0; i < served.size(); ++i) {
    prompts += run.logged[i].prompt;
    misplaced.n += std::abs((served[i].cached - run.served[i].cached).n);
  }
  check.misplaced_hits = static_cast<double>(misplaced.n) / static_cast<double>(prompts.n);
  return check;
}

double largest_miss(std::span<const RunCheck> checks) {
  double largest = 0;
  for (const RunCheck& check : checks) {
    for (const CheckedFigure& figure : check.figures) {
      if (figure.differs()) largest = std::max(largest, std::abs(figure.error()));
    }
  }
  return std::round(100 * std::min(largest, 1e3)) / 100;
}

std::vector<std::string> check_lines(std::span<const RunCheck> checks, const char* row_title) {
  std::vector<std::vector<std::string>> rows{{row_title, "measured", "simulated", "error"}};
  std::vector<std::string> warnings;
  for (const RunCheck& check : checks) {
    rows.push_back({check.name, "", "", ""});
    std::vector<std::string> differing;
    for (const CheckedFigure& figure : check.figures) {
      const auto text = [&](double value) {
        return figure.share ? share_text(value) : figure_text(value);
      };
      const std::string error = figure.share ? fmt::format("{:+.1f} points", 100 * figure.error())
                                             : fmt::format("{:+.0f}%", 100 * figure.error());
      rows.push_back(
          {std::string{"  "} + figure.name, text(figure.measured), text(figure.simulated), error});
      if (figure.differs()) {
        differing.push_back(fmt::format("{} ({})", replaced(figure.name, ", ms", ""), error));
      }
    }
    if (differing.empty()) continue;
    warnings.push_back(fmt::format("Warning: the profile does not reproduce {}: {}.", check.name,
                                   fmt::join(differing, ", ")));
  }
  std::vector<std::string> lines = split(text_table(rows), '\n');
  std::erase(lines, "");
  lines.insert(lines.end(), warnings.begin(), warnings.end());
  return lines;
}

}  // namespace reprise
