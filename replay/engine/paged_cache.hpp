// An engine's KV memory. Running requests pin their blocks; the others are evicted least recently
// released first, and a prompt's last blocks before its first.
#pragma once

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
  };

  explicit PagedCache(Blocks capacity) : capacity_{capacity} {}

  // The cached leading blocks of `keys`, at most `limit`. It does not count as a use.
  Blocks match(const BlockKeys& keys, Blocks limit) const { return tree_.find(keys, limit).depth; }

  // Pins what match() finds and reserves the rest of `total`. Without room, nothing changes.
  std::optional<Lease> acquire(const BlockKeys& keys, Blocks limit, Blocks total);

  // False if there is no room for the lease to reach `total`.
  bool grow(Lease& lease, Blocks total);

  // Lets others find the lease's blocks up to `end`, now that they are computed.
  void share(Lease& lease, const BlockKeys& keys, Blocks end);

  void release(Lease& lease);

  // Uses the blocks up to `end` without holding them, in a cache that has no leases.
  // Returns how many were new.
  Blocks store(const BlockKeys& keys, Blocks end);

  Blocks capacity() const { return capacity_; }
  Blocks in_use() const { return pinned_ + reserved_; }

 private:
  using NodeId = PrefixTree::NodeId;
  using Order = std::list<NodeId>;
  struct Use {
    int pins = 0;           // Leases on it or below it.
    Order::iterator entry;  // In `held_` while pinned, else in `idle_`.
  };

  void extend_pin(Lease& lease, PrefixTree::Place place);
  void track(NodeId node, int pins);
  void evict_excess();

  Blocks capacity_;
  Blocks pinned_;
  Blocks evictable_;
  Blocks reserved_;  // Leased, and not in the tree.
  PrefixTree tree_;
  std::vector<Use> uses_;
  Order held_;
  Order idle_;  // Next to be evicted first. A node comes before its parent.
};

}  // namespace reprise
