#include "metrics/summary/run_series.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.hpp"
#include "base/wording.hpp"

namespace reprise::page {
namespace {

constexpr std::size_t kTimeSteps = 120;
constexpr std::size_t kHistogramBins = 40;

// With these, a timeline stays below 3 MB even if every byte of its notes has to be escaped.
constexpr std::size_t kTimelineLanes = 16;
constexpr std::size_t kTimelineSpans = 6000;
constexpr std::size_t kTimelineNoteBytes = 450'000;
constexpr std::size_t kTimelineRows = 48;
constexpr std::size_t kRowsOfAKind = 12;  // For a lane's roots, and again for its subagents.

double seconds_at(Time time) { return to_seconds(time.time_since_epoch()); }

enum SpanKindIndex : std::size_t { hit, partial_hit, miss, new_prompt, unreported, failure, cut };

// A miss is a failure to reuse what an unlimited cache held. A new prompt is not one.
SpanKindIndex kind_of(const Sample& sample) {
  if (!sample.ok()) return sample.outcome == Outcome::cancelled ? cut : failure;
  if (!sample.cached.known()) return unreported;
  if (sample.reusable_tokens() == 0) return new_prompt;
  const double share = sample.cached.value() / sample.reusable_tokens();
  return share >= 0.9 ? hit : share >= 0.5 ? partial_hit : miss;
}

std::string span_note(const Record& record, const Sample& sample) {
  const std::string turn =
      fmt::format("{} turn {}: ", printable(record.conversation_id, 32), record.turn);
  if (!sample.ok()) return turn + printable(record.reply.failure.type, 32);
  return fmt::format("{}{}{} in, {}{} out, TTFT {} ms", turn, sample.estimated() ? "about " : "",
                     sample.input_tokens(),
                     sample.cached.known() ? fmt::format("{} cached, ", sample.cached.value()) : "",
                     sample.output_tokens(), figure_text(sample.ms(Timing::ttft)));
}

}  // namespace

RunSeries::RunSeries(Time end)
    : step_s_{std::max(seconds_at(end), 1e-3) / kTimeSteps}, steps_(kTimeSteps) {}

RunSeries::Step& RunSeries::step_at(Time time) {
  const double last = kTimeSteps - 1;
  return steps_[static_cast<std::size_t>(std::clamp(seconds_at(time) / step_s_, 0.0, last))];
}

void RunSeries::spread(double Step::*sum, double amount, Time from, Time to) {
  Step* const last = &step_at(to);
  double left = amount;
  for (Step* step = &step_at(from); step < last; ++step) {
    const double step_end = static_cast<double>(step - steps_.data() + 1) * step_s_;
    const double later = amount * (seconds_at(to) - step_end) / to_seconds(to - from);
    step->*sum += left - later;
    left = later;
  }
  last->*sum += left;
}

void RunSeries::add(const Sample& sample, const CacheCheck& cache) {
  const double ttft_ms = sample.ms(Timing::ttft);
  const Time first = sample.after(ttft_ms);
  spread(&Step::in_flight_s, sample.end_ms / 1000, sample.start, sample.after(sample.end_ms));
  spread(&Step::waiting_s, to_seconds(first - sample.start), sample.start, first);
  if (!sample.ok()) return;
  spread(&Step::output_tokens, sample.output_tokens(), first, sample.after(sample.last_token_ms));
  Step& step = step_at(first);
  step.prompt_tokens += sample.input_tokens();
  if (sample.cached.known()) {
    step.reported_prompt_tokens += sample.prompt.value();
    step.cached_tokens += sample.cached.value();
  }
  if (sample.cached.known() || cache.all.requests == 0) {
    step.ceiling_prompt_tokens += sample.input_tokens();
    step.ceiling_tokens += cache.ceiling(sample);
  }
  step.first_tokens += 1;
  step.ttft_s += to_seconds(first - sample.start);
}

std::vector<Point> RunSeries::ratio(double Step::*sum, double Step::*per, double scale) const {
  std::vector<Point> points;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    const double divisor = per == nullptr ? step_s_ : steps_[i].*per;
    if (divisor <= 0) continue;
    points.push_back(
        {(static_cast<double>(i) + 0.5) * step_s_, scale * (steps_[i].*sum) / divisor});
  }
  return points;
}

Histogram::Histogram(const Distribution& known)
    : known_{known},
      logarithmic_{known.min > 0 && known.max > 20 * known.min},
      counts_(known.max > known.min * (1 + 1e-6) ? kHistogramBins : 1) {}

double Histogram::scaled(double value) const { return logarithmic_ ? std::log(value) : value; }

void Histogram::add(double value) {
  const auto bins = static_cast<double>(counts_.size());
  const double above = scaled(std::clamp(value, known_.min, known_.max)) - scaled(known_.min);
  const double bin = bins > 1 ? bins * above / (scaled(known_.max) - scaled(known_.min)) : 0;
  counts_[static_cast<std::size_t>(std::min(bin, bins - 1))] += 1;
}

Chart Histogram::chart(const std::string& title, const std::string& unit) const {
  const auto edge = [&](double bin) {
    const double at = std::lerp(scaled(known_.min), scaled(known_.max),
                                bin / static_cast<double>(counts_.size()));
    return logarithmic_ ? std::exp(at) : at;
  };
  Series bars{"This run", Mark::bars};
  for (std::size_t i = 0; i < counts_.size(); ++i) {
    const auto bin = static_cast<double>(i);
    bars.points.push_back({edge(bin + 0.5), counts_[i],
                           fmt::format("{:.5g} to {:.5g} {}", edge(bin), edge(bin + 1), unit)});
  }
  Chart chart{
      .title = title, .x = {title, unit, logarithmic_}, .y = {"Requests"}, .series = {bars}};
  for (const int percent : {50, 90, 99}) {
    const double at = known_.p(percent);
    chart.bands.push_back({at, at, fmt::format("P{} {}", percent, figure_text(at))});
  }
  return chart;
}

void LaneTimeline::add(const Record& record, const Sample& sample) {
  ++seen_;
  if (record.lane >= kTimelineLanes || requests_.size() >= kTimelineSpans) return;
  if (note_bytes_ > kTimelineNoteBytes) return;
  const Span span{0, seconds_at(record.reply.start), seconds_at(record.reply.end), kind_of(sample),
                  span_note(record, sample)};
  note_bytes_ += span.note.size();
  requests_.push_back({record.lane, record.agent_depth > 0, span});
}

Timeline LaneTimeline::timeline() const {
  Timeline out{.title = "Lanes",
               .kinds = {{"Cache hit", Tone::good},
                         {"Partial hit", Tone::fair},
                         {"Cache miss", Tone::bad},
                         {"Nothing to reuse", Tone::neutral},
                         {"Cache use not reported", Tone::good},
                         {"Failed", Tone::failed},
                         {"Cut by the end", Tone::faint}}};
  std::vector<Request> requests = requests_;
  std::sort(requests.begin(), requests.end(), [](const Request& a, const Request& b) {
    return std::tie(a.lane, a.child, a.span.from_s) < std::tie(b.lane, b.child, b.span.from_s);
  });
  std::vector<double> busy_until;  // Of the rows of the current lane and kind.
  const Request* previous = nullptr;
  for (Request& next : requests) {
    const bool new_lane = previous == nullptr || next.lane != previous->lane;
    if (new_lane && out.rows.size() >= kTimelineRows) break;
    if (new_lane) out.rows.push_back(fmt::format("lane {}", next.lane));
    if (new_lane || next.child != previous->child) busy_until.assign(next.child ? 0 : 1, 0);
    auto row = std::find_if(busy_until.begin(), busy_until.end(),
                            [&](double until) { return until <= next.span.from_s; });
    if (row == busy_until.end() && busy_until.size() < kRowsOfAKind) {
      out.rows.push_back(next.child ? "" : out.rows.back());
      row = busy_until.insert(row, 0);
    }
    row = std::min(row, busy_until.end() - 1);
    *row = std::max(*row, next.span.to_s);
    next.span.row = out.rows.size() - static_cast<std::size_t>(busy_until.end() - row);
    out.spans.push_back(next.span);
    previous = &next;
  }
  out.caption =
      "Thin bars are subagents and side requests. A hit reuses at least 90% of what an unlimited "
      "cache held, and a miss under half. Drag to zoom in; double-click to zoom out.";
  if (out.spans.size() < seen_) {
    out.caption += fmt::format(" Shown: the first {} requests of the first lanes, of {} in all.",
                               with_commas(static_cast<double>(out.spans.size())),
                               with_commas(static_cast<double>(seen_)));
  }
  return out;
}

}  // namespace reprise::page
