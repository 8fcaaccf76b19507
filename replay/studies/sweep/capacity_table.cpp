#include "replay/studies/sweep/capacity_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "metrics/compare/comparison_page.hpp"
#include "metrics/compare/prices.hpp"
#include "replay/studies/sweep/capacity_text.hpp"
#include "traces/working_day.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostRankedShown = 10;

template <class Number>
std::string whole_cell(const std::optional<Number>& value) {
  return value ? with_commas(static_cast<double>(*value)) : "";
}

std::string digits_cell(const std::optional<double>& value) {
  return value ? digits_text(*value) : "";
}

std::string usd_cell(const std::optional<double>& usd) {
  return !usd ? "" : *usd < 1 ? digits_text(*usd) : with_commas(*usd, *usd < 100 ? 2 : 0);
}

const char* yardstick_words(Yardstick yardstick) {
  if (yardstick == Yardstick::dollars) return "lanes per dollar";
  return yardstick == Yardstick::chips ? "lanes per chip" : "lanes";
}

bool is_open_ended(const PlanRow& row) { return row.lanes && row.capacity.first_miss == nullptr; }

std::string lanes_cell(const PlanRow& row) {
  if (!row.lanes) return row.capacity.first_miss != nullptr ? "none" : "not measured";
  return (is_open_ended(row) ? "at least " : "") + lanes_text(*row.lanes);
}

std::string people_sentence(const PlanRow& row, const Team& team) {
  if (!row.developers) return "";
  std::string text = fmt::format(" That is {}{}", is_open_ended(row) ? "at least " : "",
                                 count_text(*row.developers, "developer"));
  if (row.usd_per_developer_month)
    text += fmt::format(", at ${} a month each", usd_cell(row.usd_per_developer_month));
  if (row.replicas && team.developers) {
    text += fmt::format("; {} need {}", whole_cell(team.developers),
                        count_text(*row.replicas, "replica"));
  }
  if (row.team_usd_per_month)
    text += fmt::format(", ${} a month", whole_cell(row.team_usd_per_month));
  return text + ".";
}

std::string first_row_sentence(const PlanRow& row) {
  const std::string& name = row.priced.name;
  if (!row.lanes) {
    return name + (row.capacity.first_miss != nullptr
                       ? " misses the target at the lowest load tried."
                       : " has no finished run.");
  }
  std::string load = lanes_cell(row) + (row.lanes == 1 ? " lane" : " lanes");
  if (row.capacity.best->session_rate())
    load = fmt::format("{}, the work of {}", load_text(*row.capacity.best), load);
  return fmt::format("{} meets the target with {}{}.", name, load,
                     row.usd_per_lane_month && !row.developers
                         ? fmt::format(", at ${} a lane-month", usd_cell(row.usd_per_lane_month))
                         : "");
}

// Empty if the runs leave no doubt that `better` is ahead.
const char* doubt_clause(const PlanRow& better, const PlanRow& first, Yardstick yardstick) {
  if (is_open_ended(first)) return ", but the first was not loaded to its limit";
  const double low = better.range.value_or(LaneRange{}).low.value_or(0);
  const double high = first.range.value_or(LaneRange{}).high.value_or(0);
  if (low == 0 || high == 0) return ", but the runs do not tell that from noise";
  const bool apart = low / better.size(yardstick) > high / first.size(yardstick);
  return apart ? "" : ", but their intervals overlap";
}

// Replicas are whole, so the cheapest lanes need not make the team's least bill.
std::string team_bill_sentence(const CapacityPlan& plan, const PlanRow& best) {
  const PlanRow& cheapest = *std::ranges::min_element(
      plan.rows, {}, [](const PlanRow& row) { return row.team_usd_per_month.value_or(HUGE_VAL); });
  if (!best.team_usd_per_month || cheapest.team_usd_per_month == best.team_usd_per_month) return "";
  return fmt::format(" For a team of this size, {} still costs the least, as replicas are whole.",
                     cheapest.priced.name);
}

std::string broke_first_cell(const PlanRow& row, const Slo& slo) {
  const SweepPoint* miss = row.capacity.first_miss;
  if (miss == nullptr) return row.lanes ? "nothing" : "";
  const std::string cause = cause_of_miss(*miss, slo).title;
  const std::string limit = miss->summary.overloaded() ? "overloaded"
                            : miss->judgement.failed
                                ? "run not valid"
                                : limit_words(slo.limits[miss->judgement.tightest]);
  return cause.empty() ? limit : limit + ": " + cause;
}

std::string workload_assumption(const RunInfo& run, const SweepResult& result) {
  std::string text =
      fmt::format("Workload: {}", result.is_grid() ? "fixed lengths" : run.corpus_name);
  if (!run.fixed_length())
    text += ", " + count_text(static_cast<std::int64_t>(run.traces), "session");
  if (run.window > Duration{})
    text += fmt::format(", in windows of {:g} s", to_seconds(run.window));
  if (const auto& lanes = run.settings.lanes) {
    const auto& cap = lanes->trace_idle_gap_cap_seconds;
    text += lanes->ignore_trace_delays ? ", without think time"
            : cap                      ? fmt::format(", with pauses cut at {:g} s", *cap)
                                       : ", with whole pauses";
  }
  text += ". Other settings give another capacity.";
  if (!result.session_s) return text;
  return text + fmt::format(" Lanes are the session rate times a session's recorded {} s.",
                            digits_text(*result.session_s));
}

std::string team_assumption(const Team& team) {
  const double pace = as_printed(team.lane_pace, 2);
  return fmt::format(
      "People: {} agent-hours a day / {:g} h x a peak factor of {}{} = {} lanes for each "
      "developer. {}{}",
      digits_text(team.agent_hours), kWorkingHours, digits_text(team.peak_factor),
      team.lane_pace < 1
          ? fmt::format(" x {} for the lanes' longer pauses", digits_text(1 / team.lane_pace))
          : "",
      digits_text(team.lanes_per_developer()), team.source,
      pace > 1 ? fmt::format(" With its pauses cut, a lane sends the work of {:g} agents, so "
                             "developers are undercounted. Leave the think time as it is.",
                             pace)
               : "");
}

std::string cost_assumption(const CapacityPlan& plan) {
  std::set<std::string> prices;
  std::set<std::string> memory_prices;
  bool lacks_count = false;
  bool free_memory = false;
  for (const PlanRow& row : plan.rows) {
    const Configuration& c = row.priced;
    if (!c.usd_per_chip_hour) continue;
    prices.insert(fmt::format("{} per {}-hour ({})", price_text(*c.usd_per_chip_hour),
                              c.hardware.empty() ? "chip" : c.hardware,
                              c.price_source.empty() ? "as given" : c.price_source));
    if (c.usd_per_gb_hour && c.host_memory_gb > 0)
      memory_prices.insert(fmt::format("; ${:g} per GB-hour of host memory", *c.usd_per_gb_hour));
    lacks_count = lacks_count || c.chips == 0;
    free_memory = free_memory || (c.host_memory_gb > 0 && !c.usd_per_gb_hour);
  }
  if (prices.empty()) return "For costs, give --chips, and --hardware or --price.";
  return fmt::format(
      "Costs: {}{}, paid for all {:g} hours of a month. Nothing else has a price{}. The cost per "
      "token is at full load, cached tokens included.{}",
      fmt::join(prices, "; "), fmt::join(memory_prices, ""), kHoursPerMonth,
      free_memory ? ", not even host memory (--host-memory-price)" : "",
      lacks_count ? " A cost needs a count of chips: give --chips." : "");
}

}  // namespace

std::vector<std::string> plan_notes(const CapacityPlan& plan, const SweepResult& result) {
  std::vector<std::string> notes;
  const PlanRow& first = plan.rows.front();
  if (const SweepPoint* miss = first.capacity.first_miss) {
    const std::string what = plan.rows.size() > 1 ? miss_text(*miss, result.slo)
                                                  : verdict_text(*first.series, result.slo);
    const std::string why = cause_of_miss(*miss, result.slo).text;
    notes.push_back(about(*first.series, std::string{trimmed(what + " " + why)}));
  } else if (plan.rows.size() == 1 && first.lanes) {
    notes.push_back(about(*first.series, verdict_text(*first.series, result.slo)));
  }
  const auto measured = std::ranges::find_if(
      result.series, [](const SweepSeries& series) { return !series.points.empty(); });
  if (measured != result.series.end())
    notes.push_back(workload_assumption(measured->points.front().summary.run, result));
  if (result.team) notes.push_back(team_assumption(*result.team));
  notes.push_back(cost_assumption(plan));
  return notes;
}

std::string plan_answer(const CapacityPlan& plan, const SweepResult& result) {
  if (result.is_grid()) {
    return fmt::format("Each pair of lengths has its own capacity for {}.", result.slo.typed);
  }
  if (plan.rows.empty()) return "No combination meets the target.";
  const PlanRow& first = plan.rows.front();
  return first_row_sentence(first) + (result.team ? people_sentence(first, *result.team) : "");
}

std::string plan_advice(const CapacityPlan& plan, const SweepResult& result) {
  if (result.is_grid() || plan.rows.empty()) return "";
  const PlanRow& first = plan.rows.front();
  const PlanRow& best = *std::ranges::max_element(plan.rows, {}, [&](const PlanRow& row) {
    return row.lanes.value_or(0) / row.size(plan.yardstick);
  });
  const char* const measure = yardstick_words(plan.yardstick);
  if (&best != &first) {
    const std::string gain = best.ratio ? times_text(*best.ratio) + " the" : "the most";
    return fmt::format("Change first: {} gives {} {}{}.{}", best.priced.name, gain, measure,
                       best.ratio ? doubt_clause(best, first, plan.yardstick) : "",
                       team_bill_sentence(plan, best));
  }
  std::string text;
  if (plan.rows.size() > 1 && first.lanes) {
    const bool open =
        std::ranges::any_of(plan.rows.begin() + 1, plan.rows.end(),
                            [](const PlanRow& row) { return row.capacity.first_miss == nullptr; });
    text = fmt::format("No other gives more {}{}.{} ", measure,
                       open ? ", but not all were loaded to their limit" : "",
                       team_bill_sentence(plan, best));
  }
  if (const SweepPoint* miss = first.capacity.first_miss) {
    const std::string advice = cause_of_miss(*miss, result.slo).advice;
    if (!advice.empty()) text += "Change first: " + advice;
  }
  return std::string{trimmed(text)};
}

page::Table plan_table(const CapacityPlan& plan, const SweepResult& result) {
  std::vector<std::string> limits;
  limits.reserve(result.slo.limits.size());
  for (const SloLimit& limit : result.slo.limits)
    limits.push_back((limit.timing ? limit_words(limit) : "errors") + " " + bound_words(limit));
  page::Table table{
      .title = fmt::format("At the target: {}", fmt::join(limits, ", ")),
      .rows = {{"Configuration", "chips", "sessions/h", "lanes", "95% interval", "tokens/s/chip",
                "$/M tokens", "$/lane-month", "ratio", "measured kW", "developers",
                "$/developer-month", "replicas", "team $/month", "broke first"}}};
  const bool compared = plan.rows.front().series->deployment != plan.rows.back().series->deployment;
  for (const PlanRow& row : plan.rows) {
    const SweepPoint* best = row.capacity.best;
    const std::optional<double> rate = best != nullptr ? best->session_rate() : std::nullopt;
    table.rows.push_back(
        {row.priced.name, row.priced.chips > 0 ? std::to_string(row.priced.chips) : "",
         rate ? digits_text(*rate * 3600) : "", lanes_cell(row),
         row.range ? range_text(*row.range) : "", digits_cell(row.tokens_per_s_per_chip),
         digits_cell(row.usd_per_million_tokens), usd_cell(row.usd_per_lane_month),
         row.ratio && compared ? times_text(*row.ratio) : "",
         row.watts ? digits_text(*row.watts / 1000) : "", whole_cell(row.developers),
         usd_cell(row.usd_per_developer_month), whole_cell(row.replicas),
         whole_cell(row.team_usd_per_month), broke_first_cell(row, result.slo)});
    table.links.push_back(best != nullptr ? best->folder / page::kFileName : Path{});
  }
  if (compared) {
    table.caption = fmt::format(
        "The ratio is of {}, to the first row. Longer runs (--benchmark-duration) narrow an "
        "interval.",
        yardstick_words(plan.yardstick));
  }
  return without_empty_columns(table);
}

page::Table design_space_table(const DesignSpace& space) {
  page::Table table{.title = "The best of the combinations that were searched in full",
                    .rows = {{"Combination", "chips", "lanes", "$/lane-month"}}};
  std::int64_t dropped = 0;
  std::vector<const Combination*> failed;
  for (const Combination& c : space.combinations) {
    if (!c.error.empty()) {
      failed.push_back(&c);
    } else if (!c.lanes) {
      ++dropped;
    } else if (table.rows.size() <= kMostRankedShown) {
      table.rows.push_back({c.name, std::to_string(c.chips),
                            *c.lanes > 0 ? lanes_text(*c.lanes) : "none",
                            usd_cell(c.usd_per_lane_month)});
    }
  }
  table.caption =
      fmt::format("{} took {}.", count_text(std::ssize(space.combinations), "combination"),
                  count_text(space.runs, "run"));
  if (dropped > 0) {
    table.caption += fmt::format(
        " {} missed the target at the load that would have been among the best three, "
        "and went no further.",
        with_commas(static_cast<double>(dropped)));
  }
  if (!failed.empty()) {
    table.notes.push_back(fmt::format("{} could not run. {}: {}.",
                                      count_text(std::ssize(failed), "combination"),
                                      failed.front()->name, failed.front()->error));
  }
  if (!space.combinations.empty() && space.combinations.front().lanes > 0) {
    table.notes.push_back(fmt::format(
        "{} in this sweep's folder is the study that measures the best on real servers.",
        kConfirmFile));
  }
  return without_empty_columns(table);
}

}  // namespace reprise
