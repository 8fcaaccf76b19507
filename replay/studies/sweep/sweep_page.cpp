#include "replay/studies/sweep/sweep_page.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "metrics/compare/comparison_page.hpp"
#include "metrics/compare/said_once.hpp"
#include "metrics/diff/diff_page.hpp"
#include "replay/studies/sweep/capacity_table.hpp"
#include "replay/studies/sweep/capacity_text.hpp"

namespace reprise {
namespace {

using PointFigure = std::function<Figure(const SweepPoint&)>;

Figure sweep_throughput(const SweepPoint& point) {
  return point.summary.headline.total_tokens_per_s;
}
Figure sweep_output(const SweepPoint& point) { return point.summary.headline.output_tokens_per_s; }
Figure sweep_speed(const SweepPoint& point) { return point.summary.headline.interactivity_p90; }
Figure sweep_ttft(const SweepPoint& point) { return point.summary.headline.ttft_p90_ms; }
Figure sweep_goodput(const SweepPoint& point) {
  return point.judgement.goodput ? Figure{point.judgement.goodput->output_tokens_per_s} : Figure{};
}

std::string load_words(const SweepPoint& point) {
  return (point.session_rate() ? "" : "concurrency ") + load_text(point);
}

page::Table run_table(const SweepSeries& series, const SweepResult& result) {
  const Slo& slo = result.slo;
  const std::optional<double> monthly = usd_per_month(result.priced(series));
  page::Table table{
      .title = about(series, "Runs"),
      .rows = {{series.points.front().session_rate() ? "rate" : "concurrency", "P90 tokens/s/user",
                "P90 E2E", "P90 TTFT ms", "tokens/s", "output/s", "$/M tokens", "cache hits",
                "accepted", "session s", "slowdown", "requests", "errors", "good", "result"}}};
  const auto cell = [](const std::optional<double>& value) {
    return value ? figure_text(value) : "";
  };
  const SweepPoint* surely_missed = capacity_of(series).surely_missed;
  for (const SweepPoint& point : series.points) {
    const Summary& s = point.summary;
    const Judgement& j = point.judgement;
    std::string outcome = j.failed ? "not valid" : "";
    if (!j.failed && !slo.limits.empty())
      outcome = j.met ? "meets" : "breaks " + limit_words(slo.limits[j.tightest]);
    const bool in_doubt = j.in_doubt && (surely_missed == nullptr || &point < surely_missed);
    if (point.summary.overloaded()) outcome = "overloaded";
    const double total = j.failed ? 0 : sweep_throughput(point).value.value_or(0);
    const std::optional<double> hits = s.cache_hit().value;
    if (s.stopped_early())
      outcome = j.failed ? "stopped early" : fmt::format("{}, stopped early", outcome);
    table.rows.push_back(
        {load_text(point), cell(sweep_speed(point).value),
         cell(s.headline.e2e_interactivity_p90.value), cell(sweep_ttft(point).value),
         cell(sweep_throughput(point).value), cell(sweep_output(point).value),
         monthly && total > 0
             ? digits_text(usd_per_million_tokens(total, *monthly / kHoursPerMonth))
             : "",
         hits ? share_text(hits) : "", cell(s.server.acceptance_length),
         s.sessions ? cell(s.sessions->task_mean_s) : "",
         s.sessions ? cell(s.sessions->slowdown) : "",
         with_commas(static_cast<double>(s.counts.successes)),
         s.counts.errors > 0 ? std::to_string(s.counts.errors) : "",
         point.judgement.goodput ? share_text(point.judgement.goodput->share) : "",
         outcome + (in_doubt ? "?" : "")});
    table.links.push_back(point.folder / page::kFileName);
    if (in_doubt) table.caption = "? marks a run whose 95% intervals allow either verdict.";
  }
  return without_empty_columns(table);
}

page::Chart by_concurrency(const SweepResult& result, const std::string& title, const page::Axis& y,
                           const PointFigure& figure_of) {
  page::Chart chart{.title = title, .x = {"Concurrency", "", true}, .y = y};
  if (result.session_s) chart.x = {"Session rate", "per hour", true};
  const auto x_of = [](const SweepPoint& point) {
    const std::optional<double> rate = point.session_rate();
    return rate ? *rate * 3600 : point.lanes();
  };
  for (const SweepSeries& series : result.series) {
    page::Series line{series.configuration.name.empty() ? "The server" : series.configuration.name,
                      page::Mark::line_and_dots};
    const SweepPoint* beyond =
        result.slo.limits.empty() ? nullptr : capacity_of(series).surely_missed;
    for (const SweepPoint& point : series.points) {
      const Figure figure = figure_of(point);
      if (!figure.value || point.judgement.failed) continue;
      auto& drawn = line.points.emplace_back(page::Point{x_of(point), *figure.value});
      // Those of several series would hide the lines, and an overloaded run's would set the scale.
      if (figure.interval && result.series.size() == 1 && (beyond == nullptr || &point < beyond))
        drawn = {drawn.x, drawn.y, "", figure.interval->low, figure.interval->high};
    }
    chart.series.push_back(line);
    const SweepPoint* best = capacity_of(series).best;
    if (result.series.size() > 1 || result.slo.limits.empty() || best == nullptr) continue;
    chart.bands.push_back({x_of(*best), x_of(*best), load_text(*best)});
  }
  return chart;
}

page::Chart trade_off_chart(const SweepResult& result) {
  page::Chart chart{.title = "Throughput against interactivity",
                    .x = {"P90 interactivity", "tokens/s per user"},
                    .y = {"Throughput", "tokens/s"}};
  for (const SweepSeries& series : result.series) {
    page::Series line{result.priced(series).name, page::Mark::line_and_dots};
    for (const SweepPoint& point : series.points) {
      const std::optional<double> speed = sweep_speed(point).value;
      const std::optional<double> throughput = sweep_throughput(point).value;
      if (!speed || !throughput || point.judgement.failed) continue;
      line.points.push_back({*speed, *throughput, load_words(point)});
    }
    chart.series.push_back(line);
  }
  return chart;
}

void add_limit_charts(page::Page& out, const SweepResult& result) {
  for (std::size_t i = 0; i < result.slo.limits.size(); ++i) {
    const SloLimit& limit = result.slo.limits[i];
    if (!limit.timing) continue;
    page::Chart chart =
        by_concurrency(result, limit.words(), {limit.words(), limit.unit(), !limit.speed},
                       [&](const SweepPoint& point) { return point.judgement.figures[i]; });
    chart.caption = "The level line is the target: " + bound_words(limit) + ".";
    chart.levels.push_back({limit.bound, ""});
    out.parts.emplace_back(chart);
  }
}

void add_concurrency_charts(page::Page& out, const SweepResult& result) {
  if (result.slo.limits.empty()) {
    out.parts.emplace_back(by_concurrency(result, "Interactivity",
                                          {"P90 interactivity", "tokens/s per user"}, sweep_speed));
    out.parts.emplace_back(
        by_concurrency(result, "Time to first token", {"P90 TTFT", "ms", true}, sweep_ttft));
  }
  out.parts.emplace_back(by_concurrency(result, "Throughput, cached tokens included",
                                        {"Throughput", "tokens/s"}, sweep_throughput));
  out.parts.emplace_back(
      result.slo.limits.empty()
          ? by_concurrency(result, "Output throughput", {"Output", "tokens/s"}, sweep_output)
          : by_concurrency(result, "Goodput: output of the requests that kept every bound",
                           {"Goodput", "tokens/s"}, sweep_goodput));
}

// Cells are keyed by row and column, each a sort key and a label.
using HeatKey = std::pair<std::pair<std::int64_t, std::int64_t>, std::string>;
using HeatCells = std::map<HeatKey, std::map<HeatKey, std::optional<double>>>;

HeatKey heat_key(std::int64_t value) { return {{value, 0}, std::to_string(value)}; }

page::Heatmap filled_heatmap(page::Heatmap map, const HeatCells& cells) {
  std::set<HeatKey> columns;
  for (const auto& [row, values] : cells) {
    for (const auto& [column, value] : values) columns.insert(column);
  }
  for (const HeatKey& column : columns) map.columns.push_back(column.second);
  for (const auto& [row, values] : cells) {
    map.rows.push_back(row.second);
    auto& line = map.values.emplace_back();
    for (const HeatKey& column : columns)
      line.push_back(values.contains(column) ? values.at(column) : std::nullopt);
  }
  return map;
}

void add_heatmaps(page::Page& out, const SweepResult& result, const std::string& deployment) {
  const std::string prefix = deployment.empty() ? "" : deployment + ": ";
  const auto add = [&](const char* title, const char* unit, const PointFigure& figure_of,
                       bool less_is_better = false) {
    HeatCells cells;
    for (const SweepSeries& series : result.series) {
      if (series.deployment != deployment) continue;
      const auto [isl, osl] = *series.lengths;
      auto& row = cells[{{isl.n, osl.n}, fmt::format("{} x {}", isl.n, osl.n)}];
      for (const SweepPoint& point : series.points) {
        row[heat_key(static_cast<std::int64_t>(point.lanes()))] =
            point.judgement.failed ? std::nullopt : figure_of(point).value;
      }
    }
    out.parts.emplace_back(filled_heatmap(
        {prefix + title, "", unit, "ISL x OSL", "concurrency", {}, {}, {}, less_is_better}, cells));
  };
  if (result.slo.limits.empty()) {
    add("Throughput", "tokens/s", sweep_throughput);
    add("Output throughput", "tokens/s", sweep_output);
    add("P90 interactivity", "tokens/s per user", sweep_speed);
    return add("P90 time to first token", "ms", sweep_ttft, true);
  }
  HeatCells cells;
  for (const SweepSeries& series : result.series) {
    if (series.deployment != deployment) continue;
    const SweepPoint* best = capacity_of(series).best;
    auto& cell = cells[heat_key(series.lengths->first.n)][heat_key(series.lengths->second.n)];
    if (best != nullptr) cell = best->lanes();
  }
  out.parts.emplace_back(
      filled_heatmap({prefix + "Capacity", "", "concurrency", "ISL", "OSL"}, cells));
}

std::string peak_answer(const SweepResult& result) {
  const SweepPoint* peak = nullptr;
  std::string name;
  for (const SweepSeries& series : result.series) {
    for (const SweepPoint& point : series.points) {
      if (point.judgement.failed) continue;
      if (peak != nullptr && sweep_throughput(point).value <= sweep_throughput(*peak).value)
        continue;
      peak = &point;
      name = result.series.size() > 1 ? " of " + series.configuration.name : "";
    }
  }
  if (peak == nullptr) return "No run succeeded.";
  return fmt::format(
      "Throughput is highest at {}{}: {} tokens/s, with a P90 interactivity of {} tokens/s per "
      "user and a P90 TTFT of {} ms.",
      load_words(*peak), name, figure_text(sweep_throughput(*peak).value),
      figure_text(sweep_speed(*peak).value), figure_text(sweep_ttft(*peak).value));
}

// Those that put the whole result in question.
std::vector<std::string> sweep_failures(const SweepResult& result) {
  std::vector<std::string> failures;
  if (!result.finished)
    failures.emplace_back("The sweep is not finished. Run it again with the same -o to resume.");
  for (const SweepSeries& series : result.series) {
    if (!series.error.empty())
      failures.push_back(about(series, "stopped early: " + replaced(series.error, "\n  ", ". ")));
  }
  return failures;
}

void add_run_warnings(std::vector<std::string>& out, const SweepSeries& series,
                      const SweepResult& result) {
  const bool has_slo = !result.slo.limits.empty();
  const Capacity capacity = has_slo ? capacity_of(series) : Capacity{};
  Configuration checked = series.configuration;
  std::vector<std::string> warned;
  for (const SweepPoint& point : series.points) {
    // A search is meant to go past the limit.
    if (!has_slo || point.summary.usable() || !point.answers())
      add_run(checked, point.summary, point.name());
    if (!point.summary.warnings.empty()) warned.push_back(point.name());
  }
  for (const std::string& warning : checked.warnings) out.push_back(about(series, warning + "."));
  if (capacity.best != nullptr) {
    for (const std::string& warning : capacity.best->summary.warnings)
      out.push_back(about(series, warning));
  } else if (!warned.empty()) {
    out.push_back(about(
        series, fmt::format("See the warnings on the pages of {}.", fmt::join(warned, ", "))));
  }
  // The table gives each interval, so only what it cannot show is said.
  const bool shown = capacity.met_again == nullptr && lane_range(series);
  const std::string doubt = has_slo && !shown ? doubt_text(series) : "";
  if (!doubt.empty()) out.push_back(about(series, doubt));
}

std::vector<std::string> sweep_warnings(const SweepResult& result,
                                        const std::optional<Comparison>& comparison) {
  std::vector<std::string> warnings;
  for (const SweepSeries& series : result.series) add_run_warnings(warnings, series, result);
  if (!comparison) return warnings;
  for (const std::string& warning : comparison->warnings) {
    const auto of_one = [&](const SweepSeries& one) { return warning.starts_with(about(one, "")); };
    // The table at a target leaves figures per chip out instead.
    if (!result.slo.limits.empty() && result.levels.empty() && warning.starts_with(kNoChipCount))
      continue;
    if (std::ranges::none_of(result.series, of_one)) warnings.push_back(warning);
  }
  return warnings;
}

void add_comparison(page::Page& out, const Comparison& comparison, bool as_answer) {
  const page::Page compared = comparison_page(comparison, false);
  if (as_answer) {
    out.title = compared.title;
    out.answer = compared.answer;
  } else {
    out.parts.emplace_back(page::Heading{compared.title});
    out.parts.emplace_back(page::Text{compared.answer});
  }
  out.parts.insert(out.parts.end(), compared.parts.begin(), compared.parts.end());
}

void add_plan(page::Page& out, const SweepResult& result) {
  const CapacityPlan plan = capacity_plan(result);
  out.title = "Capacity at the target";
  out.answer = plan_answer(plan, result);
  out.finding = plan_advice(plan, result);
  if (plan.rows.empty()) return;
  out.parts.emplace_back(plan_table(plan, result));
  add_limit_charts(out, result);
  out.parts.emplace_back(page::Heading{"Behind these figures"});
  for (const std::string& note : plan_notes(plan, result)) out.parts.emplace_back(page::Text{note});
}

}  // namespace

page::Page sweep_page(const SweepResult& result) {
  const bool has_slo = !result.slo.limits.empty();
  page::Page out{result.session_s ? "Sweep over session rates" : "Sweep over concurrency",
                 peak_answer(result)};
  std::set<bool> simulated;
  std::set<std::string> mapped;
  std::vector<std::string> names;
  if (result.space) simulated.insert(true);
  for (const SweepSeries& series : result.series) {
    names.push_back(series.configuration.name);
    for (const SweepPoint& point : series.points) simulated.insert(point.summary.run.simulated);
    if (result.is_grid() && mapped.insert(series.deployment).second)
      add_heatmaps(out, result, series.deployment);
  }
  out.simulated = simulated == std::set{true};
  out.warnings = said_once(sweep_failures(result), names);
  if (has_slo) add_plan(out, result);
  const auto comparison = result.comparison();
  for (const std::string& warning : said_once(sweep_warnings(result, comparison), names)) {
    if (has_slo) {
      out.parts.emplace_back(page::Text{"Warning: " + warning});
    } else {
      out.warnings.push_back(warning);
    }
  }
  // With a target, other speeds are of interest only if they were asked for.
  const bool compares = comparison && (!has_slo || !result.levels.empty());
  const bool comparison_leads = compares && !has_slo && result.series.size() > 1;
  if (!comparison_leads) add_concurrency_charts(out, result);
  if (!compares && !has_slo && !result.is_grid()) out.parts.emplace_back(trade_off_chart(result));
  if (result.space) out.parts.emplace_back(design_space_table(*result.space));
  if (compares) add_comparison(out, *comparison, comparison_leads);
  for (const SweepSeries& series : result.series) {
    if (!series.points.empty()) out.parts.emplace_back(run_table(series, result));
  }
  std::string verdicts;
  for (const SweepSeries& series : result.series) {
    if (!series.diff) continue;
    verdicts +=
        fmt::format("{} against {}. {} ", series.configuration.name,
                    result.baseline_of(series).configuration.name, diff_answer(*series.diff));
  }
  if (!verdicts.empty())
    out.parts.insert(out.parts.begin(),
                     page::Text{std::exchange(out.answer, std::string{trimmed(verdicts)})});
  return out;
}

}  // namespace reprise
