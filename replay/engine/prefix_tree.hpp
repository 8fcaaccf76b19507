// A radix tree of prompts. Work is per run of keys and per node, never per block.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/block_keys.hpp"

namespace reprise {

class PrefixTree {
 public:
  // Small, and used again after a removal, so that it can index a vector.
  using NodeId = std::uint32_t;
  static constexpr NodeId kRoot = 0;

  // The blocks at positions [begin, end) of every prompt that passes through it.
  struct Node {
    NodeId parent = kRoot;
    Blocks begin;
    Blocks end;
    std::vector<KeyRun> runs;
    std::uint32_t children = 0;
    NodeId eldest = kRoot;  // A child that needs no entry in `edges_`. Most nodes have no other.
    std::uint64_t eldest_label = 0;

    Blocks size() const { return end - begin; }
  };

  // A prefix of `depth` blocks, which ends in `node` or at its end.
  struct Place {
    NodeId node = kRoot;
    Blocks depth;
  };

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  std::size_t id_limit() const { return nodes_.size(); }

  // The longest prefix of `keys` in the tree, up to `limit`. `keys` must pass through `start`.
  Place find(const BlockKeys& keys, Blocks limit, NodeId start = kRoot) const;

  // The node that ends at `place`. If one must be split, its last blocks keep the old id.
  NodeId cut(Place place);

  // Adds the blocks of `keys` from the end of `parent` up to `end`, which find() did not reach.
  NodeId add(NodeId parent, const BlockKeys& keys, Blocks end);

  // The same without a new node, which keeps the path of a long conversation short.
  void extend(NodeId leaf, const BlockKeys& keys, Blocks end);

  // A leaf that no prompt finds.
  NodeId add_unnamed(Blocks size) { return store({.end = size}); }

  // Drops the last `count` blocks of a leaf, and the leaf itself with its first block.
  void trim(NodeId leaf, Blocks count);

 private:
  NodeId store(Node node);
  NodeId child_of(NodeId parent, std::uint64_t label) const;
  void link(NodeId child);
  void unlink(NodeId child);
  std::uint64_t edge_to(NodeId child) const;

  std::vector<Node> nodes_{1};
  std::vector<NodeId> unused_;
  boost::unordered_flat_map<std::uint64_t, NodeId> edges_;  // By a hash of parent and first label.
};

}  // namespace reprise
