#include "metrics/explain/worker_inference.hpp"

#include <fmt/core.h>

#include <functional>
#include <numeric>
#include <queue>
#include <tuple>
#include <utility>

namespace reprise::explain {
namespace {

// Log odds beyond which two groups of requests are on one worker, or on two.
constexpr double kConvincingOdds = 3;
constexpr double kHitEvidence = 20;

using RequestPair = std::pair<std::uint32_t, std::uint32_t>;

// Joins the two groups with the most evidence between them, until none have enough. Evidence is
// summed over their members, so that a false link is outvoted.
class RequestGroups {
 public:
  explicit RequestGroups(std::size_t requests) : leaders_(requests), links_(requests) {
    std::iota(leaders_.begin(), leaders_.end(), 0U);
  }

  void link(std::uint32_t a, std::uint32_t b, double evidence) {
    if (a == b) return;
    const double sum = links_[b][a] = links_[a][b] += evidence;
    if (sum > kConvincingOdds) strongest_.emplace(sum, a, b);
  }

  // Of two leaders.
  void join(std::uint32_t kept, std::uint32_t joined) {
    if (kept == joined) return;
    if (links_[kept].size() < links_[joined].size()) std::swap(kept, joined);
    leaders_[joined] = kept;
    for (const auto& [other, evidence] : std::exchange(links_[joined], {})) {
      links_[other].erase(joined);
      link(kept, other, evidence);
    }
  }

  void join_all() {
    while (!strongest_.empty()) {
      const auto [sum, a, b] = strongest_.top();
      strongest_.pop();
      if (between(a, b) == sum) join(a, b);
    }
  }

  std::uint32_t leader(std::uint32_t request) {
    while (leaders_[request] != request) request = leaders_[request] = leaders_[leaders_[request]];
    return request;
  }

  // How much speaks against their groups being on one worker.
  double conflict(std::uint32_t a, std::uint32_t b) { return -between(leader(a), leader(b)); }

 private:
  double between(std::uint32_t a, std::uint32_t b) const {
    const auto found = links_[a].find(b);
    return found == links_[a].end() ? 0 : found->second;
  }

  std::vector<std::uint32_t> leaders_;
  std::vector<std::unordered_map<std::uint32_t, double>> links_;
  std::priority_queue<std::tuple<double, std::uint32_t, std::uint32_t>> strongest_;
};

std::uint32_t turn_before(const std::vector<Served>& requests, std::uint32_t i) {
  const std::uint32_t source = requests[i].source;
  const bool own = source != kNoRequest && requests[source].play == requests[i].play &&
                   requests[source].conversation == requests[i].conversation;
  return own ? source : kNoRequest;
}

// A hit that ends with the tokens that one turn added was on that turn's worker.
std::vector<RequestPair> hit_pairs(const std::vector<Served>& requests, const Rounding& rounding) {
  constexpr int kMostTurnsBack = 64;
  std::vector<RequestPair> pairs;
  for (std::uint32_t i = 0; i < requests.size(); ++i) {
    const double slack = rounding.slack(requests[i]);
    const double hit = std::min(requests[i].cached, requests[i].reusable);
    double shared = requests[i].reusable;
    std::uint32_t turn = turn_before(requests, i);
    for (int back = 0; turn != kNoRequest && back < kMostTurnsBack && hit < shared + slack;
         ++back) {
      if (hit > shared - slack && hit > requests[turn].reusable + 2 * slack) {
        pairs.emplace_back(i, turn);
        break;
      }
      shared = std::min(shared, requests[turn].reusable);
      turn = turn_before(requests, turn);
    }
  }
  return pairs;
}

// A router that takes the workers in turn shows in the groups, whose members lie whole rounds
// apart. Its order then also says where an idle worker's requests belong. True if it is exact.
bool link_rounds(const std::vector<Served>& requests, RequestGroups& groups) {
  constexpr std::uint32_t kLongestRound = 64;
  constexpr std::size_t kFewestSteps = 50;
  const std::vector<std::uint32_t> order = ordered_by(requests.size(), [&](std::uint32_t i) {
    return std::fmax(requests[i].headers, requests[i].sent);
  });
  std::vector<std::uint32_t> last(order.size(), kNoRequest);
  std::vector<std::uint32_t> steps;
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    const std::uint32_t before = std::exchange(last[groups.leader(order[at])], at);
    if (before != kNoRequest) steps.push_back(at - before);
  }
  for (std::uint32_t round = kLongestRound; round > 1 && steps.size() >= kFewestSteps; --round) {
    const auto whole = std::ranges::count_if(steps, [&](auto step) { return step % round == 0; });
    if (10 * whole < 9 * std::ssize(steps)) continue;
    const bool exact = 50 * whole >= 49 * std::ssize(steps);
    if (exact) {
      groups = RequestGroups{order.size()};
      for (std::size_t at = 0; at < round && at < order.size(); ++at) {
        for (std::size_t other = 0; other < at; ++other)
          groups.link(order[at], order[other], -kHitEvidence);
      }
    }
    for (std::size_t at = round; at < order.size(); ++at) {
      groups.link(groups.leader(order[at - round]), groups.leader(order[at]), kHitEvidence);
    }
    groups.join_all();
    return exact;
  }
  return false;
}

// If hardly any conversation is seen to move, a turn that missed stayed too.
void link_stays(const std::vector<Served>& requests, RequestGroups& groups) {
  std::vector<RequestPair> open;
  std::size_t stays = 0;
  std::size_t moves = 0;
  for (std::uint32_t i = 0; i < requests.size(); ++i) {
    const std::uint32_t before = turn_before(requests, i);
    if (before == kNoRequest) continue;
    if (groups.leader(i) == groups.leader(before)) {
      ++stays;
    } else if (groups.conflict(i, before) > kConvincingOdds) {
      ++moves;
    } else {
      open.emplace_back(i, before);
    }
  }
  if (20 * moves >= stays || open.size() > stays) return;
  for (const auto& [later, earlier] : open) {
    groups.link(groups.leader(later), groups.leader(earlier), kHitEvidence);
  }
  groups.join_all();
}

// A request of each worker: the largest groups that are all apart from each other. Any other group
// joins one that it is not apart from. Empty if that is too often a choice among several.
std::vector<std::uint32_t> find_workers(const ServedRun& run, RequestGroups& groups) {
  constexpr double kTurnsAcrossGap = 16;
  std::vector<std::pair<double, std::uint32_t>> sizes(run.requests.size());
  for (std::uint32_t i = 0; i < sizes.size(); ++i) {
    sizes[i].second = i;
    sizes[groups.leader(i)].first += run.requests[i].measured ? 1 : 1e-6;
  }
  std::erase_if(sizes, [](const auto& group) { return group.first == 0; });
  std::ranges::sort(sizes, std::greater{});
  std::vector<std::uint32_t> workers;
  for (const auto& group : sizes) {
    if (group.first < std::max(5.0, 0.1 * sizes.front().first)) break;
    const auto apart = [&](std::uint32_t worker) {
      return groups.conflict(worker, group.second) > kConvincingOdds;
    };
    if (std::ranges::all_of(workers, apart)) workers.push_back(group.second);
  }
  if (workers.size() < std::max<std::size_t>(run.workers_per_pool, 2)) return {};
  if (run.workers_per_pool > 0) workers.resize(run.workers_per_pool);
  double measured = 0;
  for (const auto& group : sizes) measured += group.first;
  double chosen = 0;
  for (const bool choosing : {false, true}) {
    for (const auto& group : sizes) {
      // A stray member may give a large group a little conflict with its own worker.
      double most = kConvincingOdds;
      for (const auto worker : workers)
        most = std::max(most, 0.1 * groups.conflict(worker, group.second));
      const auto fits = [&](std::uint32_t worker) {
        return groups.conflict(worker, group.second) <= most;
      };
      const auto fitting = std::ranges::count_if(workers, fits);
      const auto joined = [&](std::uint32_t worker) {
        return groups.leader(worker) == groups.leader(group.second);
      };
      if (std::ranges::any_of(workers, joined)) continue;
      if (fitting == 0 || (fitting > 1 && (!choosing || group.first < 1))) continue;
      // Workers that fell idle together may swap, which misleads only across the gap.
      if (fitting > 1) chosen += std::min(group.first, kTurnsAcrossGap);
      groups.join(groups.leader(*std::ranges::find_if(workers, fits)), groups.leader(group.second));
    }
  }
  if (chosen > 0.05 * measured) workers.clear();
  return workers;
}

// Whether nearly every measured request has a worker, and few hits were on another one.
bool settles_run(const std::vector<Served>& requests, std::span<const std::uint32_t> pools,
                 std::uint32_t nameless, std::span<const RequestPair> hits) {
  double measured = 0;
  double settled = 0;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    if (!requests[i].measured) continue;
    ++measured;
    if (pools[i] != nameless) ++settled;
  }
  const auto crossing = std::ranges::count_if(
      hits, [&](const RequestPair& hit) { return pools[hit.first] != pools[hit.second]; });
  return settled >= 0.95 * measured && 10 * crossing <= std::ssize(hits);
}

// Warmup asks for one token, which shows no steps. A turn of it was on the next turn's worker if
// that one hit it or conversations stay where they are, and else most likely on another.
void place_warmup(std::vector<Served>& requests, std::uint32_t workers) {
  double turns = 0;
  double moves = 0;
  for (std::uint32_t i = 0; i < requests.size(); ++i) {
    const std::uint32_t before = turn_before(requests, i);
    if (before == kNoRequest || !requests[before].measured) continue;
    if (std::max(requests[i].pool, requests[before].pool) == workers) continue;
    ++turns;
    if (requests[i].pool != requests[before].pool) ++moves;
  }
  for (auto i = static_cast<std::uint32_t>(requests.size()); i-- > 0;) {
    Served& request = requests[i];
    if (request.measured && request.pool == workers) continue;
    if (request.pool == workers) request.pool = i % workers;
    const std::uint32_t before = turn_before(requests, i);
    if (before == kNoRequest || requests[before].measured || requests[before].pool != workers)
      continue;
    const bool hit =
        requests[i].cached > requests[before].reusable + static_cast<double>(kDefaultBlockSize.n);
    const std::uint32_t away = !hit && moves > 0.1 * turns ? 1 + i % (workers - 1) : 0;
    requests[before].pool = (request.pool + away) % workers;
  }
}

}  // namespace

void infer_workers(ServedRun& run, std::span<const WorkerLink> links) {
  if (links.empty()) return;
  std::vector<Served>& requests = run.requests;
  const auto index = [&](std::uint64_t number) {
    return static_cast<std::uint32_t>(
        std::ranges::lower_bound(requests, number, {}, &Served::number) - requests.begin());
  };
  RequestGroups groups{requests.size()};
  for (const WorkerLink& link : links) {
    groups.link(index(link.first), index(link.second), link.evidence);
  }
  const std::vector<RequestPair> hits = hit_pairs(requests, run.rounding);
  for (const auto& [later, earlier] : hits) groups.link(later, earlier, kHitEvidence);
  groups.join_all();
  const bool in_rounds = link_rounds(requests, groups);
  link_stays(requests, groups);
  std::vector<std::uint32_t> workers = find_workers(run, groups);
  if (workers.empty()) return;

  for (std::uint32_t& worker : workers) worker = groups.leader(worker);
  const auto nameless = static_cast<std::uint32_t>(workers.size());
  std::vector<std::uint32_t> pools(requests.size());
  for (std::uint32_t i = 0; i < requests.size(); ++i) {
    pools[i] =
        static_cast<std::uint32_t>(std::ranges::find(workers, groups.leader(i)) - workers.begin());
  }
  if (!in_rounds && !settles_run(requests, pools, nameless, hits)) return;
  for (std::size_t i = 0; i < requests.size(); ++i) requests[i].pool = pools[i];
  place_warmup(requests, nameless);
  for (Served& request : requests) request.decode_pool = request.pool;
  run.pools.assign(workers.size() + 1, "");
  for (std::size_t i = 0; i < workers.size(); ++i) run.pools[i] = fmt::format("inferred-{}", i + 1);
  run.workers_per_pool = 1;
  run.workers_inferred = true;
}

}  // namespace reprise::explain
