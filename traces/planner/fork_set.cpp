#include "traces/planner/fork_set.hpp"

#include <iterator>
#include <tuple>
#include <utility>

namespace reprise {
namespace {

// After so long, a request that keeps under half of a context is another session's.
constexpr double kSpliceGapSeconds = 3600;

// In dictionary order, in which the lists that share most with one are its neighbours.
std::strong_ordering compare_ids(const BlockIds& a, const BlockIds& b) {
  const Blocks shared = common_prefix(a, b);
  if (shared == a.size() || shared == b.size()) return a.size().n <=> b.size().n;
  const auto next = [shared](const BlockIds& ids) {
    return ids.slice(shared, shared + Blocks{1}).runs().front().first;
  };
  return next(a) <=> next(b);
}

}  // namespace

bool ForkSet::ByTime::operator()(const Fork& a, const Fork& b) const {
  return std::tie(a.first.t, a.chain) < std::tie(b.first.t, b.chain);
}

bool ForkSet::ByIds::operator()(const Fork& a, const Fork& b) const {
  const std::strong_ordering order = compare_ids(a.first.ids(), b.first.ids());
  return std::is_eq(order) ? a.chain < b.chain : std::is_lt(order);
}

void ForkSet::insert(const Fork& fork) {
  by_time_.insert(fork);
  by_ids_.insert(fork);
}

void ForkSet::erase(const Fork& fork) {
  by_ids_.erase(fork);
  by_time_.erase(fork);
}

void ForkSet::merge(ForkSet other) {
  if (other.by_time_.size() > by_time_.size()) std::swap(*this, other);
  by_time_.merge(other.by_time_);
  by_ids_.merge(other.by_ids_);
}

// Looks at forks in the order of time and, by turns, outwards from the tip in the order of ids.
// The next of each order bound all that are unseen, so few have to be looked at.
std::optional<std::size_t> ForkSet::take_continuation(const Placed& tip) {
  while (!by_time_.empty() && tip.end() > by_time_.begin()->first.t + kTimeSlack) {
    erase(Fork{*by_time_.begin()});
  }
  const auto depth = [&tip](const Fork& fork) {
    return common_prefix(tip.ids(), fork.first.ids());
  };
  const auto stale = [&tip](const Fork& fork, Blocks shared) {
    return fork.first.t - tip.end() > kSpliceGapSeconds && 2 * shared.n < tip.ids().size().n;
  };
  const auto rank = [](const Fork& fork, Blocks shared) {
    return std::tuple{-shared.n, fork.first.t, fork.chain};
  };
  const Fork* best = nullptr;
  Blocks best_depth;
  const auto consider = [&](const Fork& fork) {
    const Blocks shared = depth(fork);
    if (stale(fork, shared)) return;
    if (best != nullptr && rank(*best, best_depth) < rank(fork, shared)) return;
    best = &fork;
    best_depth = shared;
  };
  auto above = by_ids_.lower_bound({tip, 0});
  auto below = std::make_reverse_iterator(above);
  for (const Fork& earliest : by_time_) {
    const Blocks up = above == by_ids_.end() ? Blocks{-1} : depth(*above);
    const Blocks down = below == by_ids_.rend() ? Blocks{-1} : depth(*below);
    const Blocks deepest = std::max(up, down);
    if (stale(earliest, deepest)) break;
    if (best != nullptr && rank(*best, best_depth) <= rank(earliest, deepest)) break;
    consider(earliest);
    consider(up >= down ? *above++ : *below++);
  }
  if (best == nullptr) return std::nullopt;
  const Fork taken = *best;
  erase(taken);
  return taken.chain;
}

}  // namespace reprise
