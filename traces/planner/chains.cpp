#include "traces/planner/chains.hpp"

#include <map>
#include <set>
#include <utility>

#include "traces/id_set.hpp"
#include "traces/planner/fork_set.hpp"
#include "traces/planner/tip_index.hpp"

namespace reprise {
namespace {

constexpr Tokens kTitleOutput{64};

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
    if (next.ids().empty()) return drafts_[0].chain.requests.push_back(next);
    const auto [chain, fork] =
        tips_.add(next, drafts_[0].tip.request == nullptr ? 0 : drafts_.size());
    if (chain == drafts_.size()) drafts_.emplace_back();
    if (fork) {
      const Placed& from = drafts_[*fork].tip;
      drafts_[chain].chain.fork = from.index;
      if (from.request->model == next.request->model) forks_[from.index].insert({next, chain});
      pending_.insert(from.index);
    }
    drafts_[chain].chain.requests.push_back(next);
    drafts_[chain].tip = next;
  }

  void splice() {
    for (std::size_t i = 0; i < drafts_.size(); ++i) {
      if (drafts_[i].tip.request != nullptr) tip_owners_[drafts_[i].tip.index] = i;
    }
    while (!pending_.empty()) {
      const auto owner = tip_owners_.find(*pending_.begin());
      pending_.erase(pending_.begin());
      if (owner != tip_owners_.end()) splice_onto(owner->second);
    }
    for (Draft& draft : drafts_) {
      if (draft.chain.fork && !draft.settled) draft.chain.fork = moved_point(*draft.chain.fork);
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
    Chain chain;           // Emptied when it is spliced onto another.
    Placed tip;            // Its last request that has ids, if any.
    bool settled = false;  // Its fork no longer moves.
  };

  // The forks that lose a splice count as forks of the new tip, and compete with those it has.
  void splice_onto(std::size_t owner) {
    Draft& target = drafts_[owner];
    const std::size_t point = target.tip.index;
    ForkSet& forks = forks_[point];
    if (target.chain.fork && !target.settled && moved_point(*target.chain.fork) == point) {
      forks.erase({target.chain.requests.front(), owner});
      target.chain.fork = point;
      target.settled = true;
    }
    const std::optional<std::size_t> best = forks.take_continuation(target.tip);
    if (!best) return;
    const std::vector<Placed> moved = std::exchange(drafts_[*best].chain.requests, {});
    target.chain.requests.insert(target.chain.requests.end(), moved.begin(), moved.end());
    target.tip = drafts_[*best].tip;
    tip_owners_.erase(point);
    tip_owners_[target.tip.index] = owner;
    moved_to_[point] = target.tip.index;
    forks_[target.tip.index].merge(std::move(forks));
    forks_.erase(point);
    pending_.insert(target.tip.index);
  }

  std::size_t moved_point(std::size_t point) {
    std::size_t last = point;
    while (moved_to_.contains(last)) last = moved_to_[last];
    while (point != last) point = std::exchange(moved_to_[point], last);
    return last;
  }

  std::vector<Draft> drafts_{1};
  TipIndex tips_;
  // These are by the index of a request.
  std::set<std::size_t> pending_;
  std::map<std::size_t, ForkSet> forks_;  // With its model: no other could continue it.
  std::map<std::size_t, std::size_t> moved_to_;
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
