#include "traces/planner/chains.hpp"

#include <map>
#include <tuple>
#include <utility>

#include "traces/id_set.hpp"

namespace reprise {
namespace {

constexpr Tokens kTitleOutput{64};
// After so long, a request that keeps under half of a context is another session's.
constexpr double kSpliceGapSeconds = 3600;

bool starts_with_preamble(const std::vector<Placed>& ordered) {
  const Placed& first = ordered.front();
  if (ordered.size() < 2 || first.ids().empty()) return false;
  IdSet own;
  own.add(first.ids());
  return std::none_of(ordered.begin() + 1, ordered.end(), [&](const Placed& other) {
    return common_prefix(first.ids(), other.ids()).n > 0 ||
           (first.request->out > kTitleOutput && own.has_any_of(other.ids()));
  });
}

// Every change to a context first starts a new chain. Where the old context is never used again,
// the best of its forks is then spliced back on: that was a compaction or an edit.
class ChainSplitter {
 public:
  void add(const Placed& next) {
    if (drafts_.empty()) drafts_.emplace_back();
    Draft& draft = next.ids().empty() || !drafts_[0].tip ? drafts_[0] : draft_for(next);
    draft.chain.requests.push_back(next);
    if (!next.ids().empty()) draft.tip = next;
  }

  void splice() {
    for (std::size_t i = 0; i < drafts_.size(); ++i) {
      if (drafts_[i].tip) tip_owners_[drafts_[i].tip->index] = i;
    }
    while (!pending_.empty()) {
      const std::size_t point = pending_.begin()->first;
      std::vector<std::size_t> forks = std::move(pending_.begin()->second);
      pending_.erase(pending_.begin());
      // A later splice may bring more forks to this point, and they compete with these.
      std::vector<std::size_t>& all = considered_[point];
      all.insert(all.end(), forks.begin(), forks.end());
      const auto owner = tip_owners_.find(point);
      if (owner != tip_owners_.end()) splice_onto(owner->second, all);
    }
  }

  // The main chain first.
  std::vector<Chain> take() {
    std::vector<Chain> chains;
    for (Draft& draft : drafts_) {
      std::vector<Placed>& requests = draft.chain.requests;
      if (requests.empty()) continue;
      // Requests without ids may lie between those of a spliced chain.
      std::stable_sort(requests.begin(), requests.end(),
                       [](const Placed& a, const Placed& b) { return a.t < b.t; });
      chains.push_back(std::move(draft.chain));
    }
    return chains;
  }

 private:
  struct Draft {
    Chain chain;                // Emptied when it is spliced onto another.
    std::optional<Placed> tip;  // Its last request that has ids.
    Blocks depth;               // Shared with the request it forked from.
  };

  static bool can_follow(const Placed& tip, const Placed& next) {
    return tip.end() <= next.t + kTimeSlack && tip.request->model == next.request->model;
  }

  Draft& draft_for(const Placed& next) {
    Draft* extended = nullptr;
    const Placed* fork = nullptr;
    Blocks depth;
    for (Draft& draft : drafts_) {
      const Placed& tip = *draft.tip;
      const Blocks shared = common_prefix(tip.ids(), next.ids());
      if (shared.n == 0) continue;
      if (shared == tip.ids().size() && can_follow(tip, next) &&
          (extended == nullptr || shared > extended->tip->ids().size())) {
        extended = &draft;
      }
      if (fork == nullptr || shared > depth ||
          (shared == depth && tip.ids().size() > fork->ids().size())) {
        fork = &tip;
        depth = shared;
      }
    }
    if (extended != nullptr) return *extended;

    Draft fresh{.depth = depth};
    if (fork != nullptr) {
      fresh.chain.fork = fork->index;
      pending_[fork->index].push_back(drafts_.size());
    }
    return drafts_.emplace_back(std::move(fresh));
  }

  std::optional<std::size_t> best_continuation(const Placed& tip,
                                               const std::vector<std::size_t>& forks) const {
    const auto rank = [this](std::size_t i) {
      return std::tuple{-drafts_[i].depth.n, drafts_[i].chain.requests.front().t, i};
    };
    std::optional<std::size_t> best;
    for (const std::size_t i : forks) {
      if (drafts_[i].chain.requests.empty()) continue;
      const Placed& first = drafts_[i].chain.requests.front();
      const bool stale =
          first.t - tip.end() > kSpliceGapSeconds && 2 * drafts_[i].depth.n < tip.ids().size().n;
      if (can_follow(tip, first) && !stale && (!best || rank(i) < rank(*best))) best = i;
    }
    return best;
  }

  void splice_onto(std::size_t owner, std::vector<std::size_t> forks) {
    std::erase(forks, owner);
    Draft& target = drafts_[owner];
    const std::optional<std::size_t> best = best_continuation(*target.tip, forks);
    if (!best) return;
    const std::vector<Placed> moved = std::exchange(drafts_[*best].chain.requests, {});
    target.chain.requests.insert(target.chain.requests.end(), moved.begin(), moved.end());
    tip_owners_.erase(target.tip->index);
    target.tip = drafts_[*best].tip;
    tip_owners_[target.tip->index] = owner;

    for (const std::size_t i : forks) {
      Draft& other = drafts_[i];
      if (other.chain.requests.empty()) continue;
      const Blocks shared = common_prefix(target.tip->ids(), other.chain.requests.front().ids());
      if (shared.n == 0) continue;
      other.chain.fork = target.tip->index;
      other.depth = shared;
      pending_[target.tip->index].push_back(i);
    }
  }

  std::vector<Draft> drafts_;
  // By the index of a request: the drafts that forked from it, and the one whose tip it is.
  std::map<std::size_t, std::vector<std::size_t>> pending_;
  std::map<std::size_t, std::vector<std::size_t>> considered_;
  std::map<std::size_t, std::size_t> tip_owners_;
};

}  // namespace

double Chain::end() const {
  double latest = requests.front().end();
  for (const Placed& request : requests) latest = std::max(latest, request.end());
  return latest;
}

Chains split_into_chains(std::vector<Placed> requests) {
  std::sort(requests.begin(), requests.end(), starts_before);
  Chains chains;
  if (starts_with_preamble(requests)) {
    chains.preamble = requests.front();
    requests.erase(requests.begin());
  }
  ChainSplitter splitter;
  for (const Placed& request : requests) splitter.add(request);
  splitter.splice();
  chains.sides = splitter.take();
  chains.main = std::move(chains.sides.front());
  chains.sides.erase(chains.sides.begin());
  return chains;
}

}  // namespace reprise
