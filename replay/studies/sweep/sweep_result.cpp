#include "replay/studies/sweep/sweep_result.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/json_fields.hpp"
#include "metrics/compare/comparison_data.hpp"
#include "metrics/compare/prices.hpp"
#include "metrics/diff/diff_page.hpp"
#include "metrics/summary/figure_json.hpp"
#include "replay/studies/sweep/capacity_text.hpp"
#include "replay/studies/sweep/search.hpp"

namespace reprise {
namespace {

Json lanes_or_null(const SweepPoint* point) {
  return point != nullptr && !point->session_rate() ? Json(point->summary.run.concurrency) : Json();
}

Json rate_or_null(const SweepPoint* point) {
  return point != nullptr ? or_null(point->session_rate()) : Json();
}

Json goodput_json(const SweepPoint* point) {
  if (point == nullptr || !point->judgement.goodput) return nullptr;
  return {{"share", point->judgement.goodput->share},
          {"requests_per_s", point->judgement.goodput->requests_per_s},
          {"output_tokens_per_s", point->judgement.goodput->output_tokens_per_s}};
}

Json broken_limit_json(const SweepPoint* point, const Slo& slo) {
  if (point == nullptr || point->judgement.met) return nullptr;
  if (point->summary.overloaded()) return kOverloadReason;
  return point->judgement.failed ? "run_failed" : slo.limits[point->judgement.tightest].name;
}

Json sweep_point_json(const SweepPoint& point, const Slo& slo) {
  const Summary& summary = point.summary;
  Json json{{"concurrency", lanes_or_null(&point)},
            {"session_rate", rate_or_null(&point)},
            {"folder", point.folder.string()},
            {"failed", point.judgement.failed},
            {"stopped_early", summary.stopped_early()},
            {"successes", summary.counts.successes},
            {"errors", summary.counts.errors},
            {"acceptance_length", or_null(summary.server.acceptance_length)},
            {"headline", headline_json(summary.headline)},
            {"warnings", summary.warnings}};
  json["invalid_reasons"] = Json::object();
  for (const auto& [code, words] : summary.invalid_reasons) json["invalid_reasons"][code] = words;
  if (slo.limits.empty()) return json;
  for (std::size_t i = 0; i < slo.limits.size(); ++i) {
    const Figure& figure = point.judgement.figures[i];
    json["limits"][slo.limits[i].name] = {{"value", or_null(figure.value)},
                                          {"interval", or_null(figure.interval)},
                                          {"unfinished", point.judgement.unfinished[i]}};
  }
  json["met"] = point.judgement.met;
  json["broken_limit"] = broken_limit_json(&point, slo);
  json["goodput"] = goodput_json(&point);
  return json;
}

Json sweep_series_json(const PlanRow& row, Yardstick yardstick, const Slo& slo) {
  const SweepSeries& series = *row.series;
  Json json{{"name", series.configuration.name},
            {"deployment", series.deployment},
            {"folder", series.folder.string()},
            {"error", series.error.empty() ? Json() : Json(series.error)}};
  if (series.lengths) {
    json["isl"] = series.lengths->first.n;
    json["osl"] = series.lengths->second.n;
  }
  if (!slo.limits.empty()) {
    const Capacity& capacity = row.capacity;
    json["capacity"] = {{"max_concurrency", lanes_or_null(capacity.best)},
                        {"first_miss", lanes_or_null(capacity.first_miss)},
                        {"broke_first", broken_limit_json(capacity.first_miss, slo)},
                        {"goodput", goodput_json(capacity.best)},
                        {"unclear", capacity.unclear()},
                        {"surely_met", lanes_or_null(capacity.surely_met)},
                        {"surely_missed", lanes_or_null(capacity.surely_missed)},
                        {"max_session_rate", rate_or_null(capacity.best)},
                        {"why", nullptr}};
    if (capacity.first_miss != nullptr) {
      const Finding why = cause_of_miss(*capacity.first_miss, slo);
      json["capacity"]["why"] = {{"cause", why.cause}, {"text", why.text}, {"advice", why.advice}};
    }
    json["capacity"].update(plan_row_json(row, yardstick));
  }
  if (series.diff) {
    json["verdict"] = name_of(series.diff->verdict);
    json["diff"] = diff_json(*series.diff);
  }
  json["configuration"] = configuration_json(series.configuration);
  json["runs"] = Json::array();
  for (const SweepPoint& point : series.points)
    json["runs"].push_back(sweep_point_json(point, slo));
  return json;
}

Json design_space_json(const DesignSpace& space) {
  Json json{{"runs", space.runs}, {"combinations", Json::array()}};
  for (const Combination& c : space.combinations) {
    json["combinations"].push_back({{"name", c.name},
                                    {"chips", c.chips},
                                    {"lanes", or_null(c.lanes)},
                                    {"usd_per_lane_month", or_null(c.usd_per_lane_month)},
                                    {"error", c.error.empty() ? Json() : Json(c.error)}});
  }
  return json;
}

DesignSpace design_space_from(const Json& json) {
  DesignSpace space{.runs = json.at("runs")};
  for (const Json& c : json.at("combinations")) {
    space.combinations.push_back({text_at(c, "name"), c.at("chips"), number_at(c, "lanes"),
                                  number_at(c, "usd_per_lane_month"), text_at(c, "error")});
  }
  return space;
}

}  // namespace

double SweepPoint::lanes() const {
  const std::optional<double> rate = session_rate();
  return rate ? *rate * session_s : static_cast<double>(summary.run.concurrency);
}

Path SweepPoint::name() const {
  const bool repeat = folder.filename().string().starts_with("run_");
  return repeat ? folder.parent_path().filename() / folder.filename() : folder.filename();
}

bool SweepPoint::answers() const {
  return !judgement.failed || summary.stopped_early() || summary.overloaded();
}

void SweepSeries::add(SweepPoint point) {
  const auto above = std::find_if(points.begin(), points.end(), [&](const SweepPoint& other) {
    return std::pair{other.lanes(), other.judgement.met} >
           std::pair{point.lanes(), point.judgement.met};
  });
  points.insert(above, std::move(point));
}

Capacity capacity_of(const SweepSeries& series) {
  Capacity c;
  for (const SweepPoint& point : series.points) {
    const Judgement& j = point.judgement;
    if (j.met) {
      (c.first_miss == nullptr ? c.best : c.met_again) = &point;
      if (c.first_miss == nullptr && !j.in_doubt) c.surely_met = &point;
      c.surely_missed = nullptr;
      continue;
    }
    if (c.first_miss == nullptr) c.first_miss = &point;
    if (c.surely_missed == nullptr && least_load(j, c.best != nullptr ? c.best->judgement : j) > 1)
      c.surely_missed = &point;
  }
  return c;
}

Configuration SweepResult::priced(const SweepSeries& one) const {
  Configuration c = one.configuration;
  if (c.name.empty()) c.name = "The server";
  if (c.hardware.empty()) c.hardware = chip_named_in(c.name);
  apply_price_table(c, price_basis);
  return c;
}

std::optional<Comparison> SweepResult::comparison() const {
  std::vector<Configuration> all;
  bool has_run = false;
  for (const SweepSeries& one : series) {
    Configuration& c = all.emplace_back(priced(one));
    for (const SweepPoint& point : one.points) add_run(c, point.summary, point.name());
    has_run = has_run || !c.measurements.empty();
  }
  if (!has_run || is_grid() || (all.size() == 1 && levels.empty())) return std::nullopt;
  const Timing timing = rule.axis == Axis::interactivity ? Timing::itl : Timing::latency_per_token;
  const auto speed = std::ranges::find_if(slo.limits, [&](const SloLimit& limit) {
    return limit.speed && limit.timing == timing && limit.percent == 90;
  });
  return compare(std::move(all),
                 levels.empty() && speed != slo.limits.end() ? std::vector{speed->bound} : levels,
                 "", rule);
}

const SweepSeries& SweepResult::baseline_of(const SweepSeries& one) const {
  return *std::ranges::find(series, one.lengths, &SweepSeries::lengths);
}

void SweepResult::add_verdicts(const Path& folder) {
  if (!threshold) return;
  for (SweepSeries& one : series) {
    const SweepSeries& baseline = baseline_of(one);
    std::vector<Path> before;
    std::vector<Path> after;
    for (const SweepPoint& point : one.points) {
      const auto twin = std::ranges::find(baseline.points, point.name(), &SweepPoint::name);
      if (&baseline == &one || twin == baseline.points.end()) continue;
      before.push_back(folder / twin->folder);
      after.push_back(folder / point.folder);
    }
    if (!after.empty()) one.diff = diff_runs(before, after, *threshold);
  }
}

int SweepResult::exit_status() const {
  for (const SweepSeries& one : series) {
    const auto failed = [](const SweepPoint& point) { return !point.answers(); };
    if (!one.error.empty()) return 1;
    const bool gated = threshold && &baseline_of(one) != &one;
    if (gated && (!one.diff || !one.diff->tested() || one.diff->verdict == Verdict::worse))
      return 1;
    if (slo.limits.empty() ? std::any_of(one.points.begin(), one.points.end(), failed)
                           : std::all_of(one.points.begin(), one.points.end(), failed)) {
      return 1;
    }
  }
  const auto ran = [](const Combination& c) { return c.error.empty(); };
  if (space && std::ranges::none_of(space->combinations, ran)) return 1;
  return finished ? 0 : 1;
}

std::string sweep_json(const SweepResult& result) {
  Json json{{"slo", result.slo.typed}, {"finished", result.finished}, {"levels", result.levels}};
  if (result.threshold) json["threshold"] = *result.threshold;
  json["price_basis"] = result.price_basis;
  if (result.team) json["team"] = team_json(*result.team);
  if (result.session_s) json["session_s"] = *result.session_s;
  json["series"] = Json::array();
  const CapacityPlan plan = capacity_plan(result);
  for (const PlanRow& row : plan.rows)
    json["series"].push_back(sweep_series_json(row, plan.yardstick, result.slo));
  if (result.space) json["design_space"] = design_space_json(*result.space);
  if (const auto comparison = result.comparison())
    json["comparison"] = comparison_json(*comparison);
  return to_text(json, 2) + "\n";
}

SweepResult load_sweep(const Path& folder) try {
  const Json json = read_json_file(folder / kSweepFile);
  const std::string slo = text_at(json, "slo");
  SweepResult result{slo.empty() ? Slo{} : parse_slo(slo),
                     json.at("levels").get<std::vector<double>>()};
  result.finished = json.at("finished");
  result.price_basis = json.value("price_basis", result.price_basis);
  result.rule = frontier_rule_from(field_at(json, "comparison"));
  if (json.contains("team")) result.team = team_from(json["team"]);
  result.session_s = number_at(json, "session_s");
  if (json.contains("design_space")) result.space = design_space_from(json["design_space"]);
  for (const Json& saved : json.at("series")) {
    SweepSeries series{configuration_from(saved.at("configuration"), folder / kSweepFile),
                       text_at(saved, "deployment")};
    if (saved.contains("isl")) series.lengths = {Tokens{saved.at("isl")}, Tokens{saved.at("osl")}};
    series.folder = text_at(saved, "folder");
    series.error = text_at(saved, "error");
    for (const Json& run : saved.at("runs")) {
      const Path run_folder = text_at(run, "folder");
      const Summary summary = summarize(folder / run_folder);
      series.add({run_folder, summary, judge_run(result.slo, summary, folder / run_folder),
                  result.session_s.value_or(0)});
    }
    result.series.push_back(std::move(series));
  }
  result.threshold = number_at(json, "threshold");
  result.add_verdicts(folder);
  return result;
} catch (const Json::exception& error) {
  throw InputError{{folder / kSweepFile},
                   "not a sweep as Reprise saves it: " + printable(error.what()),
                   "Run the sweep again with the same -o: its finished runs are kept."};
}

}  // namespace reprise
