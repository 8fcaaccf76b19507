// Finds the chain that a request extends or forks from, without looking at every chain.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "traces/planner/chains.hpp"

namespace reprise {

// A radix tree over the ids of each chain's last request, its tip.
class TipIndex {
 public:
  struct Match {
    std::size_t chain = 0;
    // For a new chain: the one whose tip shares most with it; of those, the longest, then the
    // first.
    std::optional<std::size_t> fork;
  };

  // Makes `next` the tip of the chain that it extends: of those whose tip has ended, has its model
  // and is a prefix of it, the longest, then the first. Otherwise it is the tip of `new_chain`.
  // Requests come in time order, and have ids.
  Match add(const Placed& next, std::size_t new_chain);

 private:
  using ModelAndChain = std::pair<std::string_view, std::size_t>;

  struct Node {
    Blocks depth;
    // The longest tip at or below it. A tip only moves down, so this never has to be taken back.
    const BlockIds* longest = nullptr;
    std::size_t longest_chain = 0;
    std::map<BlockId, std::size_t> children;
    std::size_t tips = 0;           // That end exactly here.
    std::set<ModelAndChain> ended;  // Those of them whose request has ended.
  };

  std::vector<std::size_t> shared_path(const BlockIds& ids);
  void set_tip(std::vector<std::size_t> path, const Placed& next, std::size_t chain);

  std::vector<Node> nodes_{1};
  std::multimap<double, std::pair<std::size_t, ModelAndChain>> running_;  // By end: node and tip.
};

}  // namespace reprise
