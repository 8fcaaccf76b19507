#include "traces/planner/tip_index.hpp"

namespace reprise {
namespace {

// Gives the ids at positions that never decrease.
class IdCursor {
 public:
  explicit IdCursor(const BlockIds& ids) : run_{ids.runs().begin()} {}

  BlockId at(Blocks position) {
    for (; position.n >= passed_ + run_->count; ++run_) passed_ += run_->count;
    return run_->first + (position.n - passed_);
  }

 private:
  std::vector<BlockIds::Run>::const_iterator run_;
  std::int64_t passed_ = 0;
};

}  // namespace

TipIndex::Match TipIndex::add(const Placed& next, std::size_t new_chain) {
  while (!running_.empty() && running_.begin()->first <= next.t + kTimeSlack) {
    const auto& [node, tip] = running_.begin()->second;
    nodes_[node].ended.insert(tip);
    running_.erase(running_.begin());
  }
  std::vector<std::size_t> path = shared_path(next.ids());
  Match match{.chain = new_chain};
  if (path.size() > 1) match.fork = nodes_[path.back()].longest_chain;
  for (std::size_t step = path.size(); step-- > 0;) {
    Node& node = nodes_[path[step]];
    const auto tip = node.ended.lower_bound({next.request->model, 0});
    if (tip == node.ended.end() || tip->first != next.request->model) continue;
    match = {.chain = tip->second};
    node.ended.erase(tip);
    --node.tips;
    break;
  }
  set_tip(std::move(path), next, match.chain);
  return match;
}

// From the root to where `ids` leave the tree, which gets a node if it has none.
std::vector<std::size_t> TipIndex::shared_path(const BlockIds& ids) {
  // Only the first id of each edge is compared on the way down, and all of them once at the end.
  std::vector<std::size_t> path{0};
  for (IdCursor cursor{ids}; nodes_[path.back()].depth < ids.size();) {
    const Node& node = nodes_[path.back()];
    const auto child = node.children.find(cursor.at(node.depth));
    if (child == node.children.end()) break;
    path.push_back(child->second);
  }
  if (path.size() == 1) return path;
  const Blocks shared = common_prefix(ids, *nodes_[path.back()].longest);
  while (nodes_[path[path.size() - 2]].depth >= shared) path.pop_back();
  const Node& below = nodes_[path.back()];
  if (below.depth == shared) return path;

  Node split{.depth = shared, .longest = below.longest, .longest_chain = below.longest_chain};
  split.children[IdCursor{*below.longest}.at(shared)] = path.back();
  Node& above = nodes_[path[path.size() - 2]];
  above.children[IdCursor{ids}.at(above.depth)] = path.back() = nodes_.size();
  nodes_.push_back(std::move(split));
  return path;
}

void TipIndex::set_tip(std::vector<std::size_t> path, const Placed& next, std::size_t chain) {
  const BlockIds& ids = next.ids();
  Node& last = nodes_[path.back()];
  if (path.size() > 1 && last.tips == 0 && last.children.empty()) {
    last.depth = ids.size();  // So that a plain conversation stays one node.
  } else if (last.depth < ids.size()) {
    path.push_back(nodes_.size());
    last.children[IdCursor{ids}.at(last.depth)] = path.back();
    nodes_.push_back({.depth = ids.size()});
  }
  for (const std::size_t index : path) {
    Node& node = nodes_[index];
    const Blocks longest = node.longest == nullptr ? Blocks{} : node.longest->size();
    if (ids.size() < longest || (ids.size() == longest && chain > node.longest_chain)) continue;
    node.longest = &ids;
    node.longest_chain = chain;
  }
  ++nodes_[path.back()].tips;
  running_.emplace(next.end(), std::pair{path.back(), ModelAndChain{next.request->model, chain}});
}

}  // namespace reprise
