#include "metrics/explain/costs.hpp"

#include "base/percentile.hpp"
#include "metrics/explain/quantile_fit.hpp"

namespace reprise::explain {
namespace {

// Of terms that a run cannot tell apart, the first gets the cost.
enum CostIndex : std::uint8_t { kComputed, kFixed, kPairs, kHit, kLoaded, kBacklog };

// A request may take this much longer in the front end than the quickest of its length.
constexpr double kFrontEndSpread = 1.5;
// A tokenizer with a cache of its own charges more for new tokens too, up to this share of its
// time.
constexpr double kNewTextShare = 0.5;
constexpr double kOneRead = 1e-3;  // Seconds.

// A pair is a token and an earlier one that it attends to.
Terms prefill_terms(double from, double to) {
  Terms terms{};
  terms[kComputed] = to - from;
  terms[kPairs] = (to - from) * (from + to) / 2;
  return terms;
}

// Half with the least backlog for their size, as a saturated run has few that did not wait.
Terms fit_some(std::vector<Timed> timings, double quantile) {
  constexpr std::size_t kHalf = 1000;
  if (timings.size() > 2 * kHalf) {
    std::vector<Timed> spread;
    for (std::size_t i = 0; i < kHalf; ++i) spread.push_back(timings[i * timings.size() / kHalf]);
    std::ranges::nth_element(timings, timings.begin() + kHalf, {}, [](const Timed& timing) {
      return (timing.amounts[kBacklog] + 1) / (timing.amounts[kComputed] + 1);
    });
    timings.resize(kHalf);
    timings.insert(timings.end(), spread.begin(), spread.end());
  }
  return fit_quantile(timings, quantile);
}

class CostFit {
 public:
  CostFit(const ServedRun& run, std::span<const double> loaded)
      : run_{run}, requests_{run.requests}, loaded_{loaded} {
    std::vector<double> steps;
    for (const Served& request : requests_) {
      if (!std::isnan(request.step)) steps.push_back(request.step);
      counts_hits_ = counts_hits_ || !std::isnan(request.cached);
    }
    std::ranges::sort(steps);
    if (!steps.empty()) costs_.step = percentile(steps, 0.5);
    costs_.of.resize(requests_.size());
  }

  RunCosts fit() {
    find_backlogs([&](std::size_t i) {
      return Stretch{requests_[i].sent, requests_[i].first_token};
    });
    costs_.early_headers = headers_precede_prefill();
    if (costs_.early_headers) fit_front_end();
    for (std::size_t i = 0; i < requests_.size(); ++i)
      bound_engine_time(requests_[i], costs_.of[i]);
    find_backlogs([&](std::size_t i) {
      return Stretch{costs_.of[i].ready, costs_.of[i].prefilled};
    });
    fit_engine();
    double margin = 0;
    for (const OwnCost& cost : costs_.of) margin += cost.prefill() - cost.unexplained;
    costs_.prices_prefills = margin >= 0;
    return std::move(costs_);
  }

 private:
  // The tokens that a request found waiting in its pool.
  template <class Waiting>
  void find_backlogs(const Waiting& waiting) {
    std::vector<Coverage> tokens(run_.pools.size());
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      tokens[requests_[i].pool].add(waiting(i), requests_[i].computed());
    }
    for (Coverage& pool : tokens) pool.close();
    backlogs_.clear();
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Served& request = requests_[i];
      backlogs_.push_back(
          std::max(0.0, tokens[request.pool].rate_at(waiting(i).from) - request.computed()));
    }
  }

  Terms terms(std::size_t i) const {
    const Served& request = requests_[i];
    Terms terms = prefill_terms(request.hit(), request.prompt);
    terms[kFixed] = 1;
    terms[kHit] = request.hit();
    terms[kLoaded] = loaded_.empty() ? 0 : loaded_[i];
    terms[kBacklog] = backlogs_[i];
    return terms;
  }

  template <class Seconds>
  Terms fit_to(const Seconds& seconds) const {
    std::vector<Timed> timings;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      if (counts_hits_ && std::isnan(requests_[i].cached)) continue;
      if (const double time = seconds(i); time >= 0) timings.push_back({terms(i), time});
    }
    return fit_some(std::move(timings), 0.25);
  }

  double unqueued_time(Terms prices) const {
    prices[kBacklog] = 0;
    double sum = 0;
    for (std::size_t i = 0; i < requests_.size(); ++i) sum += priced(terms(i), prices);
    return sum;
  }

  // Mostly, and not in the same read.
  bool token_follows_headers() const {
    const auto later = std::ranges::count_if(requests_, [](const Served& request) {
      return request.first_token - request.headers > kOneRead;
    });
    return 2 * later > std::ssize(requests_);
  }

  // A front end takes as long for a cached token as for any other, so prefill is on the side of the
  // headers where computed tokens cost more than cached ones.
  bool headers_precede_prefill() const {
    const auto timed = std::ranges::count_if(
        requests_, [](const Served& request) { return !std::isnan(request.headers); });
    if (2 * timed <= std::ssize(requests_)) return false;
    const auto prefill_in = [&](const Terms& prices) {
      double sum = 0;
      for (const Served& request : requests_) {
        sum += priced(prefill_terms(request.hit(), request.prompt), prices) -
               request.computed() * std::min(prices[kHit], prices[kComputed]);
      }
      return sum;
    };
    const Terms until_headers =
        fit_to([&](std::size_t i) { return requests_[i].headers - requests_[i].sent; });
    const double before = prefill_in(until_headers);
    if (!run_.disaggregated && before < kNewTextShare * unqueued_time(until_headers) &&
        token_follows_headers())
      return true;
    const double after = prefill_in(
        fit_to([&](std::size_t i) { return requests_[i].first_token - requests_[i].headers; }));
    // Without hits that test is blind, and headers are late only if next to nothing follows them.
    double hits = 0;
    double prompts = 0;
    for (const Served& request : requests_) {
      hits += request.hit();
      prompts += request.prompt;
    }
    const bool blind = !counts_hits_ || hits < 0.05 * prompts;
    return before <= (blind && !run_.disaggregated ? 20 : 2) * after;
  }

  void fit_front_end() {
    std::vector<Timed> timings;
    const auto amounts = [](const Served& request) { return Terms{request.prompt, 1}; };
    for (const Served& request : requests_) {
      if (std::isnan(request.headers)) continue;
      timings.push_back({amounts(request), request.headers - request.sent});
    }
    const Terms prices = fit_some(std::move(timings), 0.15);
    const auto usual = [&](const Served& request) {
      return kFrontEndSpread * priced(amounts(request), prices);
    };

    // If it was busy with others for as long as a request waited for headers, it is the queue.
    Coverage working;
    for (const Served& request : requests_) {
      if (std::isnan(request.headers)) continue;
      working.add({std::max(request.sent, request.headers - usual(request)), request.headers});
    }
    working.close();
    const Coverage busy = working.whenever_any();
    double waited = 0;
    double behind_others = 0;
    for (const Served& request : requests_) {
      const Stretch wait{request.sent, request.headers - usual(request)};
      if (!request.measured || std::isnan(wait.to) || wait.to <= wait.from) continue;
      waited += wait.to - wait.from;
      behind_others += busy.over(wait);
    }
    const bool queues = waited > 0 && behind_others >= 0.85 * waited;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Served& request = requests_[i];
      if (std::isnan(request.headers)) continue;
      const double before_headers = request.headers - request.sent;
      costs_.of[i].front_end = queues ? before_headers : std::min(before_headers, usual(request));
    }
  }

  // NaN unless the server timed all else.
  static double untimed_by_server(const Served& request) {
    return request.server_ttft - request.server_front_end - request.server_queued -
           request.server_prefill;
  }

  void bound_engine_time(const Served& request, OwnCost& cost) const {
    const double in_server = request.first_token - request.sent;
    if (!std::isnan(request.server_front_end)) {
      const double outside_its_clock = std::fmax(in_server - request.server_ttft, 0);
      cost.front_end = std::clamp(request.server_front_end + outside_its_clock, 0.0, in_server);
    }
    cost.ready = request.sent + cost.front_end;
    cost.prefilled = request.first_token;
    if (run_.disaggregated && !std::isnan(untimed_by_server(request))) {
      cost.transfer = std::clamp(untimed_by_server(request), 0.0, in_server - cost.front_end);
    } else if (run_.disaggregated && !costs_.early_headers && request.headers >= cost.ready) {
      cost.transfer = request.first_token - request.headers;
    }
    if (run_.disaggregated) cost.prefilled -= cost.transfer;
  }

  void fit_engine() {
    const Terms prices = fit_to([&](std::size_t i) {
      const Served& request = requests_[i];
      const OwnCost& cost = costs_.of[i];
      // Prefill cannot have begun before early headers.
      const double from = std::fmax(cost.ready, costs_.early_headers ? request.headers : 0);
      // Headers that were read together with the first token do not say when it began.
      const bool together = cost.prefilled - from < kOneRead;
      const double seconds = cost.prefilled - (together ? cost.ready : from);
      // A server times a load as part of its queue.
      return !loaded_.empty() && loaded_[i] > 0 ? seconds
                                                : std::fmin(seconds, request.server_prefill);
    });
    // A prefill's fixed cost is a step or a few, which are slower than those that only decode.
    const double fixed = std::min(prices[kFixed], std::max(3 * costs_.step, 0.06));
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Served& request = requests_[i];
      OwnCost& cost = costs_.of[i];
      const double known = request.hit() + request.lost();
      OwnCost fitted{.new_prompt = fixed + priced(prefill_terms(known, request.prompt), prices),
                     .recomputed = priced(prefill_terms(request.hit(), known), prices),
                     .transfer = loaded_.empty() ? 0 : prices[kLoaded] * loaded_[i],
                     .unexplained = prices[kFixed] - fixed};
      set_apart_whole_prompt(request, prices, fitted);
      if (cost.transfer > 0) fitted.transfer = 0;
      // A fit that explains less than half cannot tell the fixed cost from that of the tokens.
      if (const double prefill = fitted.prefill(); fitted.unexplained > prefill) {
        fitted.recomputed = prefill * request.lost() / std::max(request.computed(), 1.0);
        fitted.new_prompt = prefill - fitted.recomputed;
      }

      const double room = request.first_token - cost.ready - cost.transfer;
      const double sum = fitted.prefill() + fitted.front_end + fitted.transfer + fitted.unexplained;
      const double scale = sum > room ? std::max(room, 0.0) / sum : 1;
      cost.new_prompt = scale * fitted.new_prompt;
      cost.recomputed = scale * fitted.recomputed;
      cost.unexplained = scale * fitted.unexplained;
      cost.front_end += scale * fitted.front_end;
      cost.ready += scale * fitted.front_end;
      cost.transfer += scale * fitted.transfer;
      if (run_.disaggregated) cost.prefilled -= scale * fitted.transfer;
    }
  }

  // What a token costs though it is cached is no prefill. Without cached counts it may be a miss.
  void set_apart_whole_prompt(const Served& request, const Terms& prices, OwnCost& cost) const {
    const double of_hits = prices[kHit] * request.hit();
    if (!counts_hits_) {
      cost.unexplained += of_hits;
      return;
    }
    if (!std::isnan(request.server_prefill)) {
      cost.new_prompt += of_hits;
      return;
    }
    const double price = std::min(prices[kHit], prices[kComputed]);
    cost.recomputed -= price * request.lost();
    cost.new_prompt -= price * (request.computed() - request.lost());
    const bool front_end_timed = costs_.early_headers || !std::isnan(request.server_front_end);
    double& part = !front_end_timed     ? cost.front_end
                   : run_.disaggregated ? cost.transfer
                                        : cost.unexplained;
    part += of_hits + price * request.computed();
  }

  const ServedRun& run_;
  const std::vector<Served>& requests_;
  std::span<const double> loaded_;
  bool counts_hits_ = false;
  std::vector<double> backlogs_;
  RunCosts costs_;
};

}  // namespace

RunCosts fit_costs(const ServedRun& run, std::span<const double> loaded) {
  return CostFit{run, loaded}.fit();
}

}  // namespace reprise::explain
