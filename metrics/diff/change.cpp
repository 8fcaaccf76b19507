#include "metrics/diff/change.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/percentile.hpp"

namespace reprise {
namespace {

using Kind = DiffFigure::Kind;

// The typical ITL is the most precise figure and the one that most changes move.
constexpr auto kDiffFigures = std::to_array<DiffFigure>({
    {"itl", "ITL", "ms", Kind::typical, Timing::itl, false, 0.34},
    {"itl_tail", "ITL of the slowest tenth", "ms", Kind::tail, Timing::itl, false, 0.05},
    {"ttft", "TTFT", "ms", Kind::typical, Timing::ttft, false, 0.15},
    {"ttft_tail", "TTFT of the slowest tenth", "ms", Kind::tail, Timing::ttft, false, 0.05},
    {"e2e_interactivity", "E2E interactivity", "tokens/s", Kind::typical, Timing::latency_per_token,
     true, 0.1},
    {"e2e_interactivity_tail", "E2E interactivity of the slowest tenth", "tokens/s", Kind::tail,
     Timing::latency_per_token, true, 0.05},
    {"throughput", "Throughput in the window", "tokens/s", Kind::total_rate, {}, true, 0.05},
    {"output_throughput", "Output in the window", "tokens/s", Kind::output_rate, {}, true, 0.05},
    {"cache_hit", "Cache hits", "%", Kind::cache_hits, {}, true, 0.05},
    {"errors", "Errors and stalls", "%", Kind::errors, {}, false, 0.05},
});

// The turns that met another's long prefill would drown the others' change, and the tail has them.
// TTFT keeps more, as its middle also moves with where in a step the requests happen to arrive.
double trimmed_share(Timing timing) { return timing == Timing::itl ? 0.25 : 0.1; }
constexpr double kTail = 0.1;

// A statistic of some requests, and what each of them adds to its error.
struct Statistic {
  double value = 0;
  std::vector<double> influences;
};

Statistic share_of_sums(const std::vector<double>& parts, const std::vector<double>& wholes) {
  const double whole = std::accumulate(wholes.begin(), wholes.end(), 0.0);
  Statistic result{std::accumulate(parts.begin(), parts.end(), 0.0) / whole};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    result.influences.push_back((parts[i] - result.value * wholes[i]) / whole);
  }
  return result;
}

// The mean of the values between two quantiles.
Statistic mean_between(std::vector<double> values, double from, double to) {
  std::vector<double> sorted = values;
  std::sort(sorted.begin(), sorted.end());
  const double low = percentile(sorted, from);
  const double high = percentile(sorted, to);
  for (double& value : values) {
    value = (std::clamp(value, low, high) - from * low - (1 - to) * high) / (to - from);
  }
  return share_of_sums(values, std::vector(values.size(), 1.0));
}

Statistic level_of(const std::vector<double>& logs, Kind kind, Timing timing) {
  if (kind == Kind::tail) return mean_between(logs, 1 - kTail, 1);
  return mean_between(logs, trimmed_share(timing), 1 - trimmed_share(timing));
}

// A request that stalled has waited this long for one token.
double known_ms(const RunTurn& turn, Timing timing) {
  const Sample& sample = turn.sample;
  const bool per_token = timing == Timing::itl || timing == Timing::latency_per_token;
  const bool stalled = turn.lost && sample.outcome == Outcome::cancelled;
  return per_token && stalled ? sample.final_silence_ms() : sample.ms(timing, turn.from_due);
}

// Of one side, request by request.
struct Observed {
  std::vector<const RunTurn*> turns;
  Statistic statistic;
};

std::vector<StandardError> errors_of(const Pairing::Side& side, const Observed& observed,
                                     Interval part = {0, 1}) {
  Influences influences;
  for (std::size_t i = 0; i < observed.turns.size(); ++i) {
    const RunTurn& turn = *observed.turns[i];
    influences.add(turn.sample.play, (side.progress(turn) - part.low) / (part.high - part.low),
                   observed.statistic.influences[i]);
  }
  return influences.errors();
}

// The larger error of each side, added up.
std::vector<StandardError> independent(const std::vector<StandardError>& a,
                                       const std::vector<StandardError>& b) {
  if (a.empty() || b.empty()) return {};
  const StandardError one = std::ranges::max(a, {}, &StandardError::size);
  const StandardError other = std::ranges::max(b, {}, &StandardError::size);
  return {{std::hypot(one.size, other.size), std::min(one.freedom, other.freedom)}};
}

// With `paired`, the two hold the same turns in the same order.
Change difference(const Pairing& pairing, Observed before, const Observed& after, bool paired) {
  Change change{before.statistic.value, after.statistic.value,
                after.statistic.value - before.statistic.value};
  if (!paired) {
    change.errors = independent(errors_of(pairing.before, before), errors_of(pairing.after, after));
    return change;
  }
  for (std::size_t i = 0; i < before.turns.size(); ++i) {
    before.statistic.influences[i] -= after.statistic.influences[i];
  }
  change.errors = errors_of(pairing.before, before);
  return change;
}

// The turns of each side that a figure is taken over: those for which it is `known`.
template <class Known, class KnownOfPair>
std::array<Observed, 2> select(const Pairing& pairing, bool paired, Known known,
                               KnownOfPair known_of_pair) {
  std::array<Observed, 2> sides;
  if (paired) {
    for (const TurnPair& pair : pairing.pairs) {
      if (!known_of_pair(pair)) continue;
      sides[0].turns.push_back(pair.before);
      sides[1].turns.push_back(pair.after);
    }
  } else {
    std::ranges::copy_if(pairing.before.turns, std::back_inserter(sides[0].turns), known);
    std::ranges::copy_if(pairing.after.turns, std::back_inserter(sides[1].turns), known);
  }
  return sides;
}

std::optional<Change> time_change(const DiffFigure& figure, const Pairing& pairing, bool paired) {
  const Timing timing = figure.timing;
  auto sides = select(
      pairing, paired,
      [&](const RunTurn* turn) {
        const bool stalled = turn->lost && turn->sample.outcome == Outcome::cancelled;
        return (turn->sample.ok() || stalled) && known_ms(*turn, timing) > 0;
      },
      [&](const TurnPair& pair) { return log_ratio(pair, timing).has_value(); });
  for (Observed& side : sides) {
    if (side.turns.empty()) return std::nullopt;
    std::vector<double> logs;
    logs.reserve(side.turns.size());
    for (const RunTurn* turn : side.turns) logs.push_back(std::log(known_ms(*turn, timing)));
    side.statistic = level_of(logs, figure.kind, timing);
  }
  Change change = difference(pairing, sides[0], sides[1], paired);
  if (paired && figure.kind == Kind::typical) {
    const Change of_pairs = typical_change(pairing, pairing.pairs, timing).value_or(Change{});
    change = {change.before, change.before + of_pairs.worsening, of_pairs.worsening,
              of_pairs.errors};
  }
  for (double* level : {&change.before, &change.after}) {
    *level = figure.higher_is_better ? 1000 / std::exp(*level) : std::exp(*level);
  }
  return change;
}

std::optional<Change> share_change(const DiffFigure& figure, const Pairing& pairing, bool paired) {
  const bool hits = figure.kind == Kind::cache_hits;
  const auto known = [&](const RunTurn* turn) {
    const Sample& sample = turn->sample;
    return hits ? sample.ok() && sample.cached.known() : sample.ok() || turn->lost;
  };
  // A side that loses requests reaches other turns, so errors are taken over all of them.
  paired = paired && hits;
  auto sides = select(pairing, paired, known, [&](const TurnPair& pair) {
    return known(pair.before) && known(pair.after);
  });
  for (Observed& side : sides) {
    if (side.turns.empty()) return std::nullopt;
    std::vector<double> parts;
    std::vector<double> wholes;
    for (const RunTurn* turn : side.turns) {
      parts.push_back(hits ? turn->sample.cached.value() : turn->lost ? 1 : 0);
      wholes.push_back(hits ? turn->sample.prompt.value() : 1);
    }
    side.statistic = share_of_sums(parts, wholes);
  }
  Change change = difference(pairing, sides[0], sides[1], paired);
  if (!hits && !change.errors.empty()) {
    // An outage is one burst, and must not pass for noise. Only the baseline's bursts are that.
    const std::vector<double>& after = sides[1].statistic.influences;
    const double binomial =
        std::sqrt(std::inner_product(after.begin(), after.end(), after.begin(), 0.0));
    std::vector<StandardError> of_before = errors_of(pairing.before, sides[0]);
    for (StandardError& error : of_before) error.size *= std::numbers::sqrt2;
    change.errors = independent(of_before, {{binomial, static_cast<double>(after.size())}});
  }
  return Change{100 * change.before, 100 * change.after,
                hits ? -change.worsening : change.worsening, change.errors};
}

// Calls `each` with the play, the progress and the tokens of every arrival inside the window. A
// prompt arrives with its first token, and the output in equal parts from then on.
template <class Each>
void each_arrival(const Pairing::Side& side, bool with_prompts, Each each) {
  constexpr int kParts = 8;
  for (const RunTurn* turn : side.turns) {
    const Sample& s = turn->sample;
    if (turn->lost || !std::isfinite(s.first_token_ms)) continue;
    for (int part = 0; part < kParts; ++part) {
      const double progress =
          side.run->at(s, std::lerp(s.first_token_ms, s.last_token_ms, part / (kParts - 1.0))) /
          side.seconds;
      const double prompt = part == 0 && with_prompts ? s.input_tokens() : 0;
      if (progress <= 1) each(s.play, progress, prompt + s.output_tokens() / kParts);
    }
  }
}

std::optional<Change> rate_change(const DiffFigure& figure, const Pairing& pairing, bool paired) {
  const bool with_prompts = figure.kind == Kind::total_rate;
  const std::array sides{&pairing.before, &pairing.after};
  std::array<double, 2> totals{};
  std::array<Influences, 2> influences;
  for (std::size_t i = 0; i < 2; ++i) {
    double& total = totals[i];
    each_arrival(*sides[i], with_prompts,
                 [&](std::uint32_t, double, double tokens) { total += tokens; });
    if (total <= 0 || sides[i]->seconds <= 0) return std::nullopt;
    // In a pairing, each side's share of a play or a stretch stands against the other's.
    const double sign = paired && i == 1 ? -1 : 1;
    Influences& into = influences[paired ? 0 : i];
    each_arrival(*sides[i], with_prompts, [&](std::uint32_t play, double progress, double tokens) {
      into.add(play, progress, sign * tokens / total);
    });
  }
  const double before = totals[0] / pairing.before.seconds;
  const double after = totals[1] / pairing.after.seconds;
  return Change{before, after, std::log(before / after),
                paired ? influences[0].errors()
                       : independent(influences[0].errors(), influences[1].errors())};
}

// Where arrivals keep their times and a queue never drains, each request waits for the noise of all
// those before it. The gap between the sides' TTFTs is then a random walk, whose level can stray
// far while it looks steady. Its steps give the error.
std::optional<StandardError> backlog_error(const DiffFigure& figure, const Pairing& pairing) {
  constexpr std::size_t kStretches = 30;
  constexpr std::size_t kFewestSteps = 4;
  constexpr double kQueuedTtft = 2;  // Times the run's shortest, for every request of a stretch.
  struct Stretch {
    double pairs = 0;
    double gap_ms = 0;
    double shortest_ms = HUGE_VAL;
    double weight = 0;  // The figure's change for each ms of its gap.
  };
  std::vector<TurnPair> pairs;
  std::vector<double> times;
  for (const TurnPair& pair : pairing.pairs) {
    if (!pair.before->from_due || !pair.before->sample.ok() || !pair.after->sample.ok()) continue;
    if (!log_ratio(pair, figure.timing) || !log_ratio(pair, Timing::ttft)) continue;
    pairs.push_back(pair);
    times.push_back(known_ms(*pair.before, figure.timing));
  }
  if (pairs.empty()) return std::nullopt;
  std::sort(times.begin(), times.end());
  const double share = figure.kind == Kind::tail ? kTail : 1;
  const double least_ms = percentile(times, 1 - share);

  std::vector<Stretch> stretches(kStretches);
  for (const auto& [before, after] : pairs) {
    const double progress = pairing.before.run->at(before->sample) / pairing.before.seconds;
    Stretch& stretch = stretches[static_cast<std::size_t>(
        std::clamp(progress * kStretches, 0.0, kStretches - 1.0))];
    const double ttft = known_ms(*before, Timing::ttft);
    stretch.pairs += 1;
    stretch.gap_ms += known_ms(*after, Timing::ttft) - ttft;
    stretch.shortest_ms = std::min(stretch.shortest_ms, ttft);
    if (known_ms(*before, figure.timing) < least_ms) continue;
    const double whole = figure.timing == Timing::ttft ? ttft : known_ms(*before, Timing::latency);
    stretch.weight += 1 / (whole * share * static_cast<double>(pairs.size()));
  }
  std::erase_if(stretches, [](const Stretch& stretch) { return stretch.pairs == 0; });
  const double idle_ms = std::ranges::min(stretches, {}, &Stretch::shortest_ms).shortest_ms;

  std::vector<double> steps;
  double carried = 0;  // The weight of the stretches that a step lasts into.
  double squares = 0;
  for (std::size_t i = stretches.size() - 1; i > 0; --i) {
    const Stretch& stretch = stretches[i];
    const bool queued = stretch.shortest_ms > kQueuedTtft * idle_ms;
    carried = queued ? carried + stretch.weight : 0;
    if (!queued) continue;
    squares += carried * carried;
    steps.push_back(stretch.gap_ms / stretch.pairs -
                    stretches[i - 1].gap_ms / stretches[i - 1].pairs);
  }
  if (steps.size() < kFewestSteps) return std::nullopt;
  const auto count = static_cast<double>(steps.size());
  const double variance = squares_of(steps) / (count - 1);
  // Steps between the means of stretches have two thirds of the walk's variance.
  return StandardError{std::sqrt(1.5 * variance * squares), count - 1};
}

}  // namespace

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double squares_of(const std::vector<double>& values) {
  const double mean = mean_of(values);
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return squares;
}

std::span<const DiffFigure> diff_figures() { return kDiffFigures; }

double DiffFigure::change(double worsening) const {
  const double rise = higher_is_better ? -worsening : worsening;
  return in_points() ? rise : std::expm1(rise);
}

std::optional<Interval> change_interval(const DiffFigure& figure, const Change& change) {
  const std::optional<double> margin = margin_at(change.errors, 0.025);
  if (!margin) return std::nullopt;
  const double one_end = figure.change(change.worsening - *margin);
  const double other_end = figure.change(change.worsening + *margin);
  return Interval{std::min(one_end, other_end), std::max(one_end, other_end)};
}

std::optional<double> log_ratio(const TurnPair& pair, Timing timing) {
  const double before = known_ms(*pair.before, timing);
  const double after = known_ms(*pair.after, timing);
  const bool known = before > 0 && after > 0 && (pair.before->sample.ok() || before > after) &&
                     (pair.after->sample.ok() || after > before) &&
                     (pair.before->sample.ok() || pair.after->sample.ok());
  return known ? std::optional{std::log(after / before)} : std::nullopt;
}

std::optional<Change> typical_change(const Pairing& pairing, std::span<const TurnPair> pairs,
                                     Timing timing, Interval part) {
  Observed observed;
  std::vector<double> logs;
  for (const TurnPair& pair : pairs) {
    const std::optional<double> value = log_ratio(pair, timing);
    if (!value) continue;
    observed.turns.push_back(pair.before);
    logs.push_back(*value);
  }
  if (logs.empty()) return std::nullopt;
  observed.statistic = level_of(logs, Kind::typical, timing);
  return Change{.worsening = observed.statistic.value,
                .errors = errors_of(pairing.before, observed, part)};
}

std::optional<Change> typical_change_within(const Pairing& pairing, Interval part, Timing timing) {
  std::vector<TurnPair> pairs;
  std::ranges::copy_if(pairing.pairs, std::back_inserter(pairs), [&](const TurnPair& pair) {
    const double progress = pairing.before.progress(*pair.before);
    return progress > part.low && progress <= part.high;
  });
  return typical_change(pairing, pairs, timing, part);
}

std::optional<Change> measure_change(const DiffFigure& figure, const Pairing& pairing,
                                     bool paired) {
  const bool timed = figure.kind == Kind::typical || figure.kind == Kind::tail;
  std::optional<Change> change = figure.in_points() ? share_change(figure, pairing, paired)
                                 : timed            ? time_change(figure, pairing, paired)
                                                    : rate_change(figure, pairing, paired);
  // A gross change, such as a cache that begins to thrash, unfolds over the window, and its course
  // would be taken for its error by time. It is sure if the plays agree.
  const double gross = figure.kind == Kind::cache_hits ? 0.1
                       : figure.kind == Kind::typical  ? std::log(1.5)
                                                       : HUGE_VAL;
  if (paired && change && std::abs(change->worsening) > gross && change->errors.size() == 2) {
    change->errors.erase(change->errors.begin());
  }
  if (paired && timed && figure.timing != Timing::itl && change && !change->errors.empty()) {
    if (const auto error = backlog_error(figure, pairing)) change->errors.push_back(*error);
  }
  return change;
}

}  // namespace reprise
