// An engine's KV memory. Running requests pin their blocks; the others are evicted least recently
// released first, and a prompt's last blocks before its first.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/block_keys.hpp"
#include "replay/engine/prefix_tree.hpp"

namespace reprise {

class PagedCache {
 public:
  // What one request holds.
  struct Lease {
    PrefixTree::NodeId node = PrefixTree::kRoot;
    Blocks shared;  // Its leading blocks, which other requests can find.
    Blocks total;
    Blocks copies;  // Of the shared ones, those that it computed while another held them.
  };

  static constexpr Blocks kUnlimited{std::int64_t{1} << 60};

  explicit PagedCache(Blocks capacity) : capacity_{capacity} {}

  // The cached leading blocks of `keys`, at most `limit`. It does not count as a use.
  Blocks match(const BlockKeys& keys, Blocks limit) const { return tree_.find(keys, limit).depth; }

  // Those of them that leases hold.
  Blocks held(const BlockKeys& keys, Blocks limit) const { return held(tree_.find(keys, limit)); }

  // Pins what match() finds and reserves the rest of `total`. Without room, nothing changes.
  std::optional<Lease> acquire(const BlockKeys& keys, Blocks limit, Blocks total);

  // False if there is no room for the lease to reach `total`, which covers its shared blocks.
  bool resize(Lease& lease, Blocks total);

  // Lets others find the lease's blocks up to `end`, now that they are computed.
  void share(Lease& lease, const BlockKeys& keys, Blocks end);

  // Of its blocks that were not shared, `left` stay cached, though no prompt will find them.
  void release(Lease& lease, Blocks left = {});

  // Uses the blocks up to `end` without holding them, if the leases leave room.
  // Returns how many were new.
  Blocks store(const BlockKeys& keys, Blocks end);

  // Moves a stored prompt, which no other extends, to the head of the eviction order.
  void evict_first(const BlockKeys& keys);

  // Of the blocks that no lease holds.
  void evict_all() { evict_beyond(in_use()); }

  Blocks capacity() const { return capacity_; }
  Blocks in_use() const { return pinned_ + reserved_; }

 private:
  using NodeId = PrefixTree::NodeId;
  using Order = std::list<NodeId>;
  struct Use {
    int pins = 0;           // Leases on it or below it.
    Order::iterator entry;  // In `held_` while pinned, else in `idle_`.
    NodeId twin =
        PrefixTree::kRoot;  // Between a node and its older copy, until one is hit or gone.
  };

  Blocks held(PrefixTree::Place place) const;
  NodeId cut(PrefixTree::Place place);
  void extend_pin(Lease& lease, NodeId last);
  void add_copy(Lease& lease, NodeId node);
  NodeId add_unnamed(Blocks size);
  void part_twins(NodeId node);
  void track(NodeId node, int pins);
  void evict_beyond(Blocks limit);

  Blocks capacity_;
  Blocks pinned_;
  Blocks evictable_;
  Blocks reserved_;  // Leased, and not in the tree.
  PrefixTree tree_;
  std::vector<Use> uses_{1};
  Order held_;
  Order idle_;  // Next to be evicted first. A node comes before its parent.
};

}  // namespace reprise
