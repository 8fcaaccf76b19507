#include "replay/engine/prefix_tree.hpp"

#include <algorithm>
#include <utility>

#include "base/random.hpp"

namespace reprise {
namespace {

// The leading runs, up to position `end`.
std::vector<KeyRun> runs_until(std::span<const KeyRun> runs, Blocks end) {
  const auto last = std::partition_point(runs.begin(), runs.end(),
                                         [&](const KeyRun& run) { return run.end < end; });
  std::vector<KeyRun> head{runs.begin(), last + 1};
  head.back().end = end;
  return head;
}

}  // namespace

PrefixTree::Place PrefixTree::find(const BlockKeys& keys, Blocks limit, NodeId start) const {
  limit = std::min(limit, keys.size());
  Place place{start, nodes_[start].end};
  const KeyRun* wanted = keys.from(place.depth).data();
  while (place.depth < limit && place.depth == nodes_[place.node].end) {
    const NodeId child = child_of(place.node, wanted->label);
    if (child == kRoot) break;
    place.node = child;
    for (const KeyRun& held : nodes_[place.node].runs) {
      if (held.label != wanted->label) break;
      place.depth = std::min({held.end, wanted->end, limit});
      if (place.depth == limit || place.depth < held.end) break;
      if (place.depth == wanted->end) ++wanted;
    }
  }
  return place;
}

PrefixTree::NodeId PrefixTree::cut(Place place) {
  const Node& whole = nodes_[place.node];
  if (place.depth == whole.end) return place.node;
  unlink(place.node);
  const NodeId head =
      store({whole.parent, whole.begin, place.depth, runs_until(whole.runs, place.depth)});
  Node& tail = nodes_[place.node];
  std::erase_if(tail.runs, [&](const KeyRun& run) { return run.end <= place.depth; });
  tail.parent = head;
  tail.begin = place.depth;
  link(place.node);
  return head;
}

PrefixTree::NodeId PrefixTree::add(NodeId parent, const BlockKeys& keys, Blocks end) {
  const Blocks begin = nodes_[parent].end;
  return store({parent, begin, end, runs_until(keys.from(begin), end)});
}

void PrefixTree::extend(NodeId leaf, const BlockKeys& keys, Blocks end) {
  Node& node = nodes_[leaf];
  for (const KeyRun* run = keys.from(node.end).data(); node.end < end; ++run) {
    if (node.runs.back().label != run->label) node.runs.push_back(*run);
    node.end = node.runs.back().end = std::min(run->end, end);
  }
}

void PrefixTree::trim(NodeId leaf, Blocks count) {
  Node& node = nodes_[leaf];
  if (count >= node.size()) {
    if (!node.runs.empty()) unlink(leaf);
    node = {};
    unused_.push_back(leaf);
    return;
  }
  node.end -= count;
  while (node.runs.size() > 1 && node.runs[node.runs.size() - 2].end >= node.end) {
    node.runs.pop_back();
  }
  if (!node.runs.empty()) node.runs.back().end = node.end;
}

PrefixTree::NodeId PrefixTree::store(Node node) {
  if (unused_.empty()) {
    unused_.push_back(static_cast<NodeId>(nodes_.size()));
    nodes_.emplace_back();
  }
  const NodeId id = unused_.back();
  unused_.pop_back();
  nodes_[id] = std::move(node);
  if (!nodes_[id].runs.empty()) link(id);
  return id;
}

// The root if there is none.
PrefixTree::NodeId PrefixTree::child_of(NodeId parent, std::uint64_t label) const {
  const Node& node = nodes_[parent];
  if (node.eldest != kRoot && node.eldest_label == label) return node.eldest;
  if (node.children == (node.eldest == kRoot ? 0 : 1)) return kRoot;
  const auto edge = edges_.find(mix(parent, label));
  return edge == edges_.end() ? kRoot : edge->second;
}

void PrefixTree::link(NodeId child) {
  Node& parent = nodes_[nodes_[child].parent];
  if (parent.children++ > 0) {
    edges_[edge_to(child)] = child;
    return;
  }
  parent.eldest = child;
  parent.eldest_label = nodes_[child].runs.front().label;
}

void PrefixTree::unlink(NodeId child) {
  Node& parent = nodes_[nodes_[child].parent];
  --parent.children;
  if (parent.eldest == child) {
    parent.eldest = kRoot;
  } else {
    edges_.erase(edge_to(child));
  }
}

std::uint64_t PrefixTree::edge_to(NodeId child) const {
  return mix(nodes_[child].parent, nodes_[child].runs.front().label);
}

}  // namespace reprise
