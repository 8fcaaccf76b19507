#include "metrics/summary/slo.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "metrics/records/record_writer.hpp"

namespace reprise {
namespace {

const char* const kSloExample =
    "Write it in quotes, like 'p90_interactivity>=50,p90_ttft<=2s'. The names are error_rate, and "
    "p50_, p75_, p90_, p95_ or p99_ before interactivity, ttft, itl or latency.";

SloLimit limit_named(const std::string& name) {
  if (name == "error_rate") return {name, Limited::error_rate};
  const std::map<std::string, Limited> quantities{{"interactivity", Limited::interactivity},
                                                  {"intvty", Limited::interactivity},
                                                  {"ttft", Limited::ttft},
                                                  {"itl", Limited::itl},
                                                  {"tpot", Limited::itl},
                                                  {"latency", Limited::latency},
                                                  {"e2el", Limited::latency}};
  for (const int percent : {50, 75, 90, 95, 99}) {
    for (const auto& [word, quantity] : quantities) {
      if (name == fmt::format("p{}_{}", percent, word)) return {name, quantity, percent};
    }
  }
  throw InputError{fmt::format("\"{}\" is not a name that can be limited", printable(name)),
                   kSloExample};
}

SloLimit parse_limit(const std::string& typed) {
  const std::size_t sign = typed.find_first_of("<>");
  if (sign == std::string::npos) {
    throw InputError{fmt::format("\"{}\" has no <= or >=", printable(typed)), kSloExample};
  }
  SloLimit limit = limit_named(lower_case(trimmed(typed.substr(0, sign))));
  const bool is_speed = limit.quantity == Limited::interactivity;
  if ((typed[sign] == '>') != is_speed) {
    throw InputError{limit.name + " is limited the wrong way round",
                     fmt::format("Write {}{}.", limit.name, is_speed ? ">=" : "<=")};
  }
  const std::string value{trimmed(typed.substr(sign + (typed[sign + 1] == '=' ? 2 : 1)))};
  if (limit.quantity == Limited::error_rate) {
    limit.bound = parse_fraction(value);
    return limit;
  }
  limit.bound = is_speed ? parse_number(value) : to_ms(parse_duration(value));
  if (limit.bound == 0) throw InputError{limit.name + " cannot be limited to 0", kSloExample};
  if (!is_speed && std::isalpha(static_cast<unsigned char>(value.back())) == 0) {
    throw InputError{limit.name + " needs a unit", fmt::format("Write {0}s or {0}ms.", value)};
  }
  return limit;
}

// Only the headline figures have intervals.
const Figure* headline_figure(const SloLimit& limit, const Headline& h) {
  const std::map<std::pair<Limited, int>, const Figure*> figures{
      {{Limited::interactivity, 50}, &h.interactivity_p50},
      {{Limited::interactivity, 75}, &h.interactivity_p75},
      {{Limited::interactivity, 90}, &h.interactivity_p90},
      {{Limited::ttft, 50}, &h.ttft_p50_ms},
      {{Limited::ttft, 90}, &h.ttft_p90_ms},
      {{Limited::ttft, 99}, &h.ttft_p99_ms},
      {{Limited::latency, 50}, &h.latency_p50_ms},
      {{Limited::latency, 90}, &h.latency_p90_ms}};
  const auto found = figures.find({limit.quantity, limit.percent});
  return found == figures.end() ? nullptr : found->second;
}

}  // namespace

const char* SloLimit::unit() const {
  if (quantity == Limited::error_rate) return "%";
  return quantity == Limited::interactivity ? "tokens/s" : "ms";
}

std::string SloLimit::text() const {
  return fmt::format("{} {} {:g} {}", name, quantity == Limited::interactivity ? ">=" : "<=", bound,
                     unit());
}

Figure SloLimit::measure(const Summary& summary) const {
  if (quantity == Limited::error_rate) {
    const auto ended = static_cast<double>(summary.counts.successes + summary.counts.errors);
    return ended > 0 ? Figure{100 * static_cast<double>(summary.counts.errors) / ended} : Figure{};
  }
  const bool per_token = quantity == Limited::itl || quantity == Limited::interactivity;
  // Or a server could pass by letting arrivals pile up before its lanes.
  const bool from_due = !per_token && summary.run.open_loop();
  const Figure* headline = headline_figure(*this, summary.headline);
  if (headline != nullptr && !from_due) return *headline;
  std::string name = quantity == Limited::ttft ? "time_to_first_token" : "request_latency";
  if (from_due) name += "_from_due";
  const Distribution* ms = summary.metric(per_token ? "full_response_inter_token_latency" : name);
  if (ms == nullptr) return {};
  return {quantity == Limited::interactivity ? 1000 / ms->p(percent) : ms->p(percent)};
}

double SloLimit::load(double value) const {
  if (quantity == Limited::interactivity) return bound / value;
  return value == 0 ? 0 : value / bound;
}

Slo parse_slo(std::string_view typed) {
  Slo slo{std::string{typed}};
  bool limits_errors = false;
  for (const std::string& part : split(typed, ',')) {
    SloLimit& limit = slo.limits.emplace_back(parse_limit(part));
    if (limit.quantity != Limited::error_rate) continue;
    limit.bound *= 100;
    limits_errors = true;
  }
  // Failed requests have no latency, so without this a server could pass by refusing its load.
  if (!limits_errors) slo.limits.push_back({"error_rate", Limited::error_rate, 0, 1});
  return slo;
}

Judgement judge_run(const Slo& slo, const Summary& summary) {
  Judgement j{.failed = summary.exit_status() != 0};
  bool may_miss = j.failed;
  bool may_meet = !j.failed;
  for (const SloLimit& limit : slo.limits) {
    const Figure figure = limit.measure(summary);
    const double load = figure.value ? limit.load(*figure.value) : HUGE_VAL;
    const double one_end = figure.interval ? limit.load(figure.interval->low) : load;
    const double other_end = figure.interval ? limit.load(figure.interval->high) : load;
    may_miss = may_miss || std::max({load, one_end, other_end}) > 1;
    may_meet = may_meet && std::min({load, one_end, other_end}) <= 1;
    if (!figure.interval && limit.quantity != Limited::error_rate) j.has_intervals = false;
    j.loads.push_back(load);
    if (load > j.loads[j.tightest]) j.tightest = j.loads.size() - 1;
  }
  j.met = !j.failed && (j.loads.empty() || j.loads[j.tightest] <= 1);
  j.in_doubt = may_miss && may_meet;
  return j;
}

bool keeps_bounds(const Slo& slo, const Reply& reply, Time since) {
  if (reply.outcome != Outcome::ok || !reply.first_token) return false;
  const auto gaps = static_cast<double>(reply.usage.completion.value_or(Tokens{}).n - 1);
  // A reply of one token has no speed to fall short in.
  const double itl_ms = gaps > 0 ? to_ms(reply.end - *reply.first_token) / gaps : 0;
  return std::all_of(slo.limits.begin(), slo.limits.end(), [&](const SloLimit& limit) {
    switch (limit.quantity) {
      case Limited::interactivity:
        return itl_ms * limit.bound <= 1000;
      case Limited::itl:
        return itl_ms <= limit.bound;
      case Limited::ttft:
        return to_ms(*reply.first_token - since) <= limit.bound;
      case Limited::latency:
        return to_ms(reply.last_token.value_or(reply.end) - since) <= limit.bound;
      case Limited::error_rate:
        break;
    }
    return true;
  });
}

Goodput measure_goodput(const Slo& slo, const Summary& summary, const Path& folder) {
  if (summary.counts.successes == 0 || !summary.throughput) return {};
  double requests = 0;
  double tokens = 0;
  const bool open_loop = summary.run.open_loop();
  read_records(folder / kRecordsFile, [&](const Record& record) {
    const Time since = open_loop ? record.due : record.reply.start;
    if (record.phase != Phase::profiling || !keeps_bounds(slo, record.reply, since)) return;
    requests += 1;
    tokens += static_cast<double>(record.reply.usage.completion.value_or(Tokens{}).n);
  });
  const double seconds =
      static_cast<double>(summary.counts.successes) / summary.throughput->requests;
  return {requests / static_cast<double>(summary.counts.successes + summary.counts.errors),
          requests / seconds, tokens / seconds};
}

}  // namespace reprise
