// From the changes between runs to the verdict on one point.
#include <algorithm>
#include <cmath>
#include <set>

#include "metrics/diff/diff.hpp"

namespace reprise {
namespace {

// Repeats, and how they are set beside each other.
class Repeated {
 public:
  Repeated(const std::vector<RunTurns>& before, const std::vector<RunTurns>& after,
           std::optional<double> horizon_s) {
    // Repeats with a seed each pair one to one. Others are each measured against the first run.
    std::set<std::uint64_t> seeds;
    for (const RunTurns& run : before) {
      const auto twin = std::ranges::find(after, run.run.seed,
                                          [](const RunTurns& other) { return other.run.seed; });
      if (twin != after.end() && seeds.insert(run.run.seed).second)
        across_.emplace_back(run, *twin, horizon_s);
    }
    by_seed_ = across_.size() > 1;
    if (!by_seed_) {
      across_.clear();
      for (const RunTurns& run : after) across_.emplace_back(before.front(), run, horizon_s);
      for (std::size_t i = 1; i < before.size(); ++i)
        within_.emplace_back(before.front(), before[i], horizon_s);
    }
    paired_ = std::ranges::all_of(across_, &Pairing::paired) &&
              std::ranges::all_of(within_, &Pairing::paired);
  }

  bool paired() const { return paired_; }
  // Two values, with their one degree of freedom, say next to nothing of their spread.
  bool sees_drift() const { return across_.size() + within_.size() >= 3; }

  // A change that comes late, or for a while, widens the whole window's error by its own size.
  std::optional<Episode> episode(Timing timing, double threshold, double risk) const {
    const double least = std::log1p(std::max(0.5, threshold));
    for (int quarter = 3; quarter >= 0; --quarter) {
      Episode found{quarter, HUGE_VAL};
      for (const Pairing& pairing : across_) {
        const Change change =
            typical_change_within(pairing, {quarter / 4.0, (quarter + 1) / 4.0}, timing)
                .value_or(Change{});
        const bool sure = change.worsening > margin_at(change.errors, risk / 4).value_or(HUGE_VAL);
        found.worsening = std::min(found.worsening, sure ? change.worsening : 0);
      }
      if (found.worsening > least) return found;
    }
    return std::nullopt;
  }

  const Pairing& first() const { return across_.front(); }

  std::optional<Change> change(const DiffFigure& figure) const {
    std::vector<Change> changes;
    for (const auto* pairings : {&across_, &within_}) {
      for (const Pairing& pairing : *pairings) {
        const std::optional<Change> one = measure_change(figure, pairing, paired_);
        if (!one) return std::nullopt;
        changes.push_back(*one);
      }
    }
    if (changes.size() == 1) return changes[0];

    // How much worse than the first run each run is, and its level.
    std::vector<double> afters;
    std::vector<double> befores{0};
    std::vector<double> after_levels;
    std::vector<double> before_levels{changes[0].before};
    for (std::size_t i = 0; i < changes.size(); ++i) {
      (i < across_.size() ? afters : befores).push_back(changes[i].worsening);
      (i < across_.size() ? after_levels : before_levels).push_back(changes[i].after);
      if (by_seed_ && i > 0) before_levels.push_back(changes[i].before);
    }
    Change mean{mean_of(before_levels), mean_of(after_levels), mean_of(afters) - mean_of(befores),
                changes[0].errors};
    if (mean.errors.empty()) return mean;
    const auto n = static_cast<double>(afters.size());
    const auto m = static_cast<double>(befores.size());
    for (StandardError& error : mean.errors)
      error.size *= std::sqrt(by_seed_ ? 1 / n : (1 / n + 1 / m) / 2);
    if (!sees_drift()) return mean;
    const double freedom = n + m - 2;
    const double variance = (squares_of(afters) + squares_of(befores)) / freedom;
    mean.errors.push_back({std::sqrt(variance * (1 / n + (by_seed_ ? 0 : 1 / m))), freedom});
    return mean;
  }

 private:
  std::vector<Pairing> across_;
  std::vector<Pairing> within_;  // The first run before the change, beside each other one.
  bool by_seed_ = false;
  bool paired_ = false;
};

FigureDiff judge_change(const DiffFigure& figure, const Change& change, double threshold,
                        double risk) {
  FigureDiff diff{&figure, change};
  const std::optional<double> sure = margin_at(change.errors, risk * figure.risk_share);
  // To be the same it must be so in every figure, so those need not share the risk.
  const std::optional<double> near = margin_at(change.errors, risk);
  if (!sure || !near) return diff;
  diff.interval = change_interval(figure, change);
  diff.surely_worse = change.worsening > *sure;

  const double size = std::abs(change.worsening);
  const bool past = std::abs(figure.change(change.worsening)) > threshold;
  if (past && size > *sure) {
    diff.verdict = change.worsening > 0 ? Verdict::worse : Verdict::better;
  } else if (!past && size + *near <= threshold) {
    diff.verdict = Verdict::same;
  } else {
    // Margins shrink with the root of the data. An estimate near the threshold will not stay there.
    const double needed = past ? *sure / size : *near / std::max(threshold - size, threshold / 2);
    diff.longer_by = std::clamp(needed * needed, 1.5, 1e6);
  }
  return diff;
}

// Tails and throughput move with a few turns, so no run of minutes pins them to a few percent.
// They keep a verdict from being `same` only where their interval excludes no change.
bool leaves_doubt(const FigureDiff& diff) {
  if (diff.verdict != Verdict::unclear) return false;
  if (diff.figure->kind == DiffFigure::Kind::typical || diff.figure->in_points()) return true;
  return !diff.interval || diff.interval->low > 0 || diff.interval->high < 0;
}

void judge_point(PointDiff& point, const Pairing& pairing) {
  const auto any = [&](const auto& holds) { return std::ranges::any_of(point.figures, holds); };
  const auto found = [&](Verdict verdict) {
    return any([=](const FigureDiff& f) { return f.verdict == verdict; });
  };
  const auto lost = [](const Pairing::Side& side) {
    return static_cast<double>(std::ranges::count_if(side.turns, &RunTurn::lost)) /
           static_cast<double>(side.turns.size());
  };
  // A server that drops or stalls some requests serves the others faster.
  point.has_losses = any(std::mem_fn(&FigureDiff::surely_worse)) ||
                     lost(pairing.after) > 2 * lost(pairing.before) + 0.001;
  if (found(Verdict::worse)) {
    point.verdict = Verdict::worse;
  } else if (found(Verdict::better)) {
    point.verdict = point.has_losses ? Verdict::unclear : Verdict::better;
  } else if (!point.figures.empty() && !any(leaves_doubt)) {
    point.verdict = Verdict::same;
  }
  if (point.verdict != Verdict::unclear) return;
  for (const FigureDiff& figure : point.figures) {
    if (leaves_doubt(figure) && figure.interval)
      point.longer_by = std::max(point.longer_by.value_or(0), figure.longer_by);
  }
}

}  // namespace

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 4> kNames{"worse", "better", "unclear", "same"};
  return kNames[static_cast<std::size_t>(verdict)];
}

PointDiff diff_point(const std::vector<RunTurns>& before, const std::vector<RunTurns>& after,
                     double threshold, double risk, std::optional<double> horizon_s) {
  const Repeated runs{before, after, horizon_s};
  const Pairing& first = runs.first();
  PointDiff point{.concurrency = after.front().run.concurrency,
                  .runs_before = before.size(),
                  .runs_after = after.size(),
                  .sees_drift = runs.sees_drift(),
                  .paired = runs.paired(),
                  .seconds = first.after.seconds,
                  .pairs = first.pairs.size(),
                  .only_before = first.before.turns.size() - first.pairs.size(),
                  .only_after = first.after.turns.size() - first.pairs.size()};
  for (const DiffFigure& figure : diff_figures()) {
    const std::optional<Change> change = runs.change(figure);
    if (!change) continue;
    FigureDiff& diff = point.figures.emplace_back(judge_change(figure, *change, threshold, risk));
    const bool timed =
        figure.kind == DiffFigure::Kind::typical || figure.kind == DiffFigure::Kind::tail;
    if (point.paired && timed && diff.verdict <= Verdict::better) {
      diff.place = place_of_change(first, figure.timing, diff.verdict == Verdict::worse);
    }
    if (point.paired && figure.kind == DiffFigure::Kind::typical &&
        diff.verdict != Verdict::worse) {
      diff.episode = runs.episode(figure.timing, threshold, risk * kEpisodeRiskShare);
      if (diff.episode) diff.verdict = Verdict::worse;
    }
  }
  if (point.paired) point.groups = split_change(first);
  judge_point(point, first);
  return point;
}

}  // namespace reprise
