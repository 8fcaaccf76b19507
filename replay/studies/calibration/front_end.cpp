#include "replay/studies/calibration/front_end.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "metrics/explain/quantile_fit.hpp"
#include "replay/engine/planned_prompt.hpp"

namespace reprise {
namespace {

double header_seconds(const ObservedRequest& request) {
  return std::max(0.0, to_seconds(request.headers.value_or(Time{}) - request.seen.start));
}

// How badly the front end explains the headers. llama.cpp also holds them back while a request
// waits for its turn, so a large miss counts no more than a moderate one.
double header_misfit(std::span<const ObservedRun> runs, const FrontEnd& front_end) {
  constexpr double kClockNoise = 1e-3;
  double sum = 0;
  for (const ObservedRun& run : runs) {
    std::multiset<Time> busy_until;
    for (const ObservedRequest& request : run.requests) {
      Time begin = request.seen.start;
      if (front_end.threads > 0 && std::ssize(busy_until) == front_end.threads) {
        begin = std::max(begin, busy_until.extract(busy_until.begin()).value());
      }
      const auto tokens = static_cast<double>(request.seen.prompt.n);
      const Time end =
          begin + from_seconds(front_end.seconds + front_end.seconds_per_token * tokens);
      busy_until.insert(end);
      if (!request.headers) continue;
      const double ratio = (to_seconds(end - request.seen.start) + kClockNoise) /
                           (header_seconds(request) + kClockNoise);
      sum += std::min(std::abs(std::log(ratio)), 1.0);
    }
  }
  return sum;
}

}  // namespace

void FrontEnd::add_to(EngineProfile& profile) const {
  profile.request_ms += 1e3 * seconds;
  profile.request_us_per_token += 1e6 * seconds_per_token;
  profile.frontend_threads = threads;
  profile = with_rounded_costs(profile);
}

std::optional<FrontEnd> fit_front_end(std::span<const ObservedRun> runs, double quantile) {
  constexpr Duration kTogether = std::chrono::milliseconds{1};
  std::vector<Timed> alone;  // Sent while no other request awaited its headers.
  std::size_t early = 0;
  std::size_t all = 0;
  for (const ObservedRun& run : runs) {
    Time quiet_from = Time::min();
    for (const ObservedRequest& request : run.requests) {
      ++all;
      if (!request.headers) continue;
      early += *request.headers + kTogether < request.seen.first_token ? 1 : 0;
      if (request.seen.start >= quiet_from) {
        alone.push_back({{1, static_cast<double>(request.seen.prompt.n)}, header_seconds(request)});
      }
      quiet_from = std::max(quiet_from, *request.headers);
    }
  }
  if (2 * early <= all) return std::nullopt;
  const Terms prices = fit_quantile(alone, quantile);
  FrontEnd best{prices[0], prices[1]};
  double least = header_misfit(runs, best);
  for (const std::int64_t threads : {8, 4, 2, 1}) {
    const FrontEnd trial{prices[0], prices[1], threads};
    if (const double found = header_misfit(runs, trial); found < 0.97 * least) {
      least = found;
      best = trial;
    }
  }
  return best;
}

// The preflight's prompt has no system message, and many templates then add a long one of their
// own. So its count is only the most that the run's prompts can have got.
void fit_template(const ObservedRun& run, EngineProfile& profile) {
  const RunInfo& info = run.summary.run;
  if (!info.chat_template || run.requests.empty()) return;
  const Tokens header{std::llround(std::min(info.chat_template->per_message, 100.0))};
  const Tokens marker = info.settings.cache_bust == "none" ? Tokens{} : kMarkerTokens;
  Tokens rest;
  for (const ObservedRequest& request : run.requests) {
    rest +=
        request.seen.prompt - request.planned - marker - Tokens{header.n * (request.messages + 1)};
  }
  const Tokens most{std::llround(std::min(info.chat_template->per_request, 1e5))};
  profile.message_tokens = header;
  profile.template_tokens =
      std::max(Tokens{}, std::min(Tokens{rest.n / std::ssize(run.requests)}, most));
}

}  // namespace reprise
