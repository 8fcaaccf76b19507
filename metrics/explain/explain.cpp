#include "metrics/explain/explain.hpp"

#include <fmt/core.h>

#include <functional>
#include <set>

#include "base/text.hpp"
#include "metrics/explain/findings.hpp"
#include "metrics/explain/waits.hpp"

namespace reprise {

using namespace explain;

namespace {

double behind_prefills(const TtftSplit& split) {
  return split.behind[Behind::new_prompts] + split.behind[Behind::recomputed];
}

class RequestLists {
 public:
  RequestLists(const Evidence& evidence, const std::vector<TtftSplit>& splits)
      : evidence_{evidence},
        requests_{evidence.run.requests},
        splits_{splits},
        by_end_(evidence.pools.size()) {
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Stretch prefill = evidence_.prefill_stretch(i);
      by_end_[requests_[i].pool].emplace_back(prefill.to, i);
      longest_prefill_ = std::max(longest_prefill_, prefill.to - prefill.from);
    }
    for (auto& pool : by_end_) std::ranges::sort(pool);
  }

  std::vector<ListedRequest> slowest(std::span<const std::size_t> by_ttft) const {
    std::vector<ListedRequest> list;
    for (const std::size_t i : by_ttft) {
      list.push_back(listed(i));
      const bool blocked = behind_prefills(splits_[i]) >= 0.1 * requests_[i].ttft();
      if (blocked && !evidence_.losses.workers_mixed) list.back().blocker = blocker_of(i);
    }
    return list;
  }

  // Each request's wait behind prefills is shared among those that ran during its stay.
  std::vector<ListedRequest> blockers() const {
    std::vector<Coverage> waiting(evidence_.pools.size());
    std::vector<double> weights(requests_.size());
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const double waited = behind_prefills(splits_[i]);
      if (waited < 1e-4) continue;
      const std::uint32_t pool = requests_[i].pool;
      weights[i] =
          waited / std::max(evidence_.pools[pool].prefills_in(stay(i)).total() - work(i), 1e-6);
      waiting[pool].add(stay(i), weights[i]);
    }
    for (Coverage& pool : waiting) pool.close();
    std::vector<std::pair<double, std::size_t>> held_up;
    for (std::size_t i = 0; i < requests_.size(); ++i) {
      const Stretch prefill = evidence_.prefill_stretch(i);
      if (prefill.to <= prefill.from) continue;
      const double waiters = waiting[requests_[i].pool].over(prefill) / (prefill.to - prefill.from);
      const double seconds = work(i) * (waiters - weights[i]);
      if (seconds >= 0.01) held_up.emplace_back(seconds, i);
    }
    std::ranges::sort(held_up, std::greater{});
    held_up.resize(std::min(Explainer::kListed, held_up.size()));
    std::vector<ListedRequest> list;
    for (const auto& [seconds, i] : held_up) {
      list.push_back(listed(i));
      list.back().held_up_s = seconds;
    }
    return list;
  }

 private:
  Stretch stay(std::size_t i) const {
    return {evidence_.costs.of[i].ready, evidence_.costs.of[i].prefilled};
  }
  double work(std::size_t i) const { return evidence_.costs.of[i].prefill(); }

  ListedRequest listed(std::size_t i) const {
    const Served& request = requests_[i];
    return {.id = request.id,
            .conversation = evidence_.run.names[request.conversation],
            .worker = evidence_.run.pools[request.pool],
            .turn = request.turn,
            .lane = request.lane,
            .start_s = request.start,
            .new_tokens = request.computed() - request.lost(),
            .lost_tokens =
                std::isnan(request.cached) ? std::nullopt : std::optional{evidence_.losses.of[i]},
            .ttft = splits_[i]};
  }

  std::string blocker_of(std::size_t i) const {
    std::pair<double, std::size_t> longest{0, i};
    const auto& pool = by_end_[requests_[i].pool];
    for (auto at = std::ranges::lower_bound(pool, std::pair{stay(i).from, std::size_t{0}});
         at != pool.end() && at->first < stay(i).to + longest_prefill_; ++at) {
      const std::size_t other = at->second;
      if (other == i) continue;
      const Stretch prefill = evidence_.prefill_stretch(other);
      const double overlap =
          std::min(prefill.to, stay(i).to) - std::max(prefill.from, stay(i).from);
      if (overlap <= 0) continue;
      longest = std::max(longest, {work(other) * overlap / (prefill.to - prefill.from), other});
    }
    return longest.second == i ? "" : requests_[longest.second].id;
  }

  const Evidence& evidence_;
  const std::vector<Served>& requests_;
  const std::vector<TtftSplit>& splits_;
  std::vector<std::vector<std::pair<double, std::size_t>>> by_end_;  // Each pool's prefills.
  double longest_prefill_ = 0;
};

std::size_t count_prefilling_workers(const ServedRun& run) {
  std::set<std::uint32_t> pools;
  for (const Served& request : run.requests) {
    if (!run.nameless(request.pool)) pools.insert(request.pool);
  }
  return pools.size() * run.workers_per_pool;
}

// Some disaggregated servers count the decode worker's hits, which saved no prefill. Then turns hit
// if they stay on their decode worker, and miss if they leave it, on one prefill worker alike.
bool counts_follow_decoder(const ServedRun& run) {
  const Rounding& rounding = run.rounding;
  std::array<double, 2> turns{};
  std::array<double, 2> hits{};
  for (const Served& request : run.requests) {
    if (request.source == kNoRequest || std::isnan(request.cached)) continue;
    const Served& source = run.requests[request.source];
    if (source.pool != request.pool || request.reusable < source.reusable + rounding.slack(request))
      continue;
    const std::size_t left = source.decode_pool == request.decode_pool ? 0 : 1;
    ++turns[left];
    if (rounding.hit_all(request)) ++hits[left];
  }
  return turns[1] >= 10 && hits[0] >= 5 && hits[1] / turns[1] < 0.25 * hits[0] / turns[0];
}

// `distrust` is empty, or why the server's cached counts are not used.
std::vector<std::string> missing_evidence(const Explanation& out, const ServedRun& run,
                                          std::string_view distrust) {
  std::vector<std::string> notes;
  if (!out.lost) {
    notes.push_back(
        fmt::format("{}, so lost tokens are unknown, and so is the time spent recomputing them.",
                    distrust.empty() ? "No reply had a count of cached tokens" : distrust));
  }
  if (out.workers_mixed) {
    notes.emplace_back(
        "Several workers served this run, and its records do not say which. So the split between "
        "routing and eviction is an estimate, and a prefill that seems to have held others up may "
        "have run on another worker. "
        "Reprise records the names that Dynamo gives, or a header named by --worker-header.");
  }
  if (run.workers_inferred) {
    notes.push_back(fmt::format(
        "The records name no workers. Reprise told {} apart by which streams got their tokens at "
        "the same moments, and by which turns hit each other's prompts.",
        out.workers));
  }
  return notes;
}

}  // namespace

void Explainer::add(const Record& record, const Sample& sample) {
  cut_ = served_.size() >= kMostRequests;
  if (!cut_) served_.add(record, sample);
}

std::optional<Explanation> Explainer::finish(const RunInfo& info, const ServerSummary& server,
                                             bool trust_counts) {
  ServedRun run = served_.finish(info, server);
  const std::string_view distrust =
      !trust_counts ? "The server counted hits on text that it had never been sent"
      : counts_follow_decoder(run)
          ? "The replies count the decode workers' hits, not the prefill workers'"
          : "";
  if (!distrust.empty()) run.rounding = {};
  std::vector<std::size_t> by_ttft;
  bool counted = false;
  for (std::size_t i = 0; i < run.requests.size(); ++i) {
    Served& request = run.requests[i];
    if (!distrust.empty()) request.cached = kUnknown;
    if (request.measured) by_ttft.push_back(i);
    counted = counted || (request.measured && !std::isnan(request.cached));
  }
  if (by_ttft.empty()) return std::nullopt;
  std::ranges::stable_sort(by_ttft, std::greater{},
                           [&](std::size_t i) { return run.requests[i].ttft(); });

  const Evidence evidence{std::move(run), server};
  const std::vector<TtftSplit> splits = split_ttfts(evidence, server);
  const RequestLists lists{evidence, splits};
  Explanation out{
      .simulated = info.simulated,
      .streams = split_slowest_streams(evidence),
      .slowest = lists.slowest(std::span{by_ttft}.first(std::min(listed_, by_ttft.size()))),
      .blockers = lists.blockers(),
      .workers = count_prefilling_workers(evidence.run),
      .workers_mixed = evidence.losses.workers_mixed,
      .preempted = server.preemptions.value_or(0) > 0};
  for (std::size_t rank = 0; rank < by_ttft.size(); ++rank) {
    out.all.add(splits[by_ttft[rank]]);
    if (rank < tenth_of(by_ttft.size())) out.tail.add(splits[by_ttft[rank]]);
  }
  if (counted) out.lost = evidence.losses.total;
  out.findings = ttft_findings(out);
  out.stream_finding = stream_finding(out);
  out.notes = missing_evidence(out, evidence.run, distrust);
  if (cut_) {
    out.notes.push_back(
        fmt::format("Only the first {} requests are explained.", with_commas(kMostRequests)));
  }
  return out;
}

}  // namespace reprise
