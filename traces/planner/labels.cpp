// Labels name conversations in results. They change nothing that is sent.
#include <fmt/core.h>

#include <map>

#include "traces/planner/chains.hpp"

namespace reprise {
namespace {

constexpr Tokens kSmallPrompt{16384};
constexpr Tokens kLongestSummary{4000};
constexpr std::int64_t kSummaryRatio = 20;
constexpr std::size_t kSmallestGroup = 3;

bool is_one_off(const Chain& side, const Chain& main, Tokens main_peak) {
  if (side.requests.size() > 1) return false;
  const Request& only = *side.requests.front().request;
  const bool small = only.in.n < std::max(kSmallPrompt.n, main_peak.n / 10);
  const bool summary =
      only.out.n > 0 && only.out < kLongestSummary && only.in.n > kSummaryRatio * only.out.n;
  return small || summary || only.model != main.requests.front().request->model;
}

// Side chains that fork from one request and overlap in time, in the order they start.
std::vector<std::vector<std::size_t>> parallel_groups(const std::vector<Chain>& sides) {
  struct Open {
    std::size_t group = 0;
    double end = 0;
  };
  std::vector<std::vector<std::size_t>> groups;
  std::map<std::size_t, Open> by_fork;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    if (!sides[i].fork) continue;
    const auto [found, first] = by_fork.try_emplace(*sides[i].fork);
    Open& open = found->second;
    if (first || open.end <= sides[i].requests.front().t) {
      open = {groups.size(), sides[i].end()};
      groups.emplace_back();
    }
    open.end = std::max(open.end, sides[i].end());
    groups[open.group].push_back(i);
  }
  std::erase_if(groups, [](const auto& group) { return group.size() < kSmallestGroup; });
  return groups;
}

}  // namespace

std::vector<std::string> side_chain_labels(const Chains& chains) {
  std::vector<std::string> labels(chains.sides.size());
  const auto groups = parallel_groups(chains.sides);
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (std::size_t member = 0; member < groups[group].size(); ++member) {
      labels[groups[group][member]] = fmt::format("wg:{:03}_{:03}", group, member);
    }
  }
  Tokens main_peak;
  for (const Placed& turn : chains.main.requests) main_peak = std::max(main_peak, turn.request->in);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (is_one_off(chains.sides[i], chains.main, main_peak)) {
      labels[i] = fmt::format("aux:{:03}", i);
    } else if (labels[i].empty()) {
      labels[i] = fmt::format("fa:{:03}", i);
    }
  }
  return labels;
}

}  // namespace reprise
