#include "replay/engine/paged_cache.hpp"

#include <algorithm>
#include <utility>

namespace reprise {

std::optional<PagedCache::Lease> PagedCache::acquire(const BlockKeys& keys, Blocks limit,
                                                     Blocks total) {
  const PrefixTree::Place hit = tree_.find(keys, limit);
  if (in_use() + total - held(hit) > capacity_) return std::nullopt;

  Lease lease{.total = total};
  reserved_ += total;
  const NodeId last = cut(hit);
  // vLLM hits the older of two copies, so it is the newer that is left to age.
  for (NodeId id = last; id != PrefixTree::kRoot; id = tree_[id].parent) {
    if (uses_[id].twin == PrefixTree::kRoot) continue;
    idle_.splice(uses_[id].pins > 0 ? idle_.end() : uses_[id].entry, idle_,
                 uses_[uses_[id].twin].entry);
    part_twins(id);
  }
  extend_pin(lease, last);
  return lease;  // Nothing is evicted until resize() or share() puts the room to use.
}

bool PagedCache::resize(Lease& lease, Blocks total) {
  if (in_use() + total - lease.total > capacity_) return false;
  reserved_ += total - lease.total;
  lease.total = total;
  evict_beyond(capacity_);
  return true;
}

void PagedCache::share(Lease& lease, const BlockKeys& keys, Blocks end) {
  evict_beyond(capacity_);
  if (end <= lease.shared) return;
  const NodeId known = cut(tree_.find(keys, end, lease.node));
  for (NodeId id = known; id != lease.node; id = tree_[id].parent) add_copy(lease, id);
  extend_pin(lease, known);
  if (end == lease.shared) return;
  const Use& use = uses_[lease.node];
  if (use.pins == 1 && use.twin == PrefixTree::kRoot && tree_[lease.node].children == 0) {
    tree_.extend(lease.node, keys, end);
  } else {
    lease.node = tree_.add(lease.node, keys, end);
    track(lease.node, 1);
  }
  pinned_ += end - lease.shared;
  reserved_ -= end - lease.shared;
  lease.shared = end;
}

void PagedCache::release(Lease& lease, Blocks left) {
  if (left.n > 0) add_unnamed(left);
  for (NodeId id = lease.node; id != PrefixTree::kRoot; id = tree_[id].parent) {
    if (--uses_[id].pins > 0) continue;
    idle_.splice(idle_.end(), held_, uses_[id].entry);
    pinned_ -= tree_[id].size();
    evictable_ += tree_[id].size();
  }
  if (lease.copies.n > 0) add_unnamed(lease.copies);
  reserved_ -= lease.total - lease.shared + lease.copies;
  lease = {};
}

Blocks PagedCache::store(const BlockKeys& keys, Blocks end) {
  end = std::min(end, capacity_);
  std::optional<Lease> lease = acquire(keys, end, end);
  if (!lease) return {};
  const Blocks added = end - lease->shared;
  share(*lease, keys, end);
  release(*lease);
  return added;
}

void PagedCache::evict_first(const BlockKeys& keys) {
  Order moved;
  for (NodeId id = tree_.find(keys, keys.size()).node;
       id != PrefixTree::kRoot && uses_[id].pins == 0; id = tree_[id].parent) {
    moved.splice(moved.end(), idle_, uses_[id].entry);
  }
  idle_.splice(idle_.begin(), moved);
}

Blocks PagedCache::held(PrefixTree::Place place) const {
  NodeId id = place.node;
  while (id != PrefixTree::kRoot && uses_[id].pins == 0) id = tree_[id].parent;
  return std::min(place.depth, tree_[id].end);
}

PagedCache::NodeId PagedCache::cut(PrefixTree::Place place) {
  const NodeId head = tree_.cut(place);
  if (head == place.node) return head;
  track(head, uses_[place.node].pins);
  // It is as old as its tail.
  if (uses_[head].pins == 0)
    idle_.splice(std::next(uses_[place.node].entry), idle_, uses_[head].entry);
  return head;
}

// Blocks that were cached, but of no use without a checkpoint, are computed again. As in vLLM, the
// older copy takes room until its turn to be evicted.
void PagedCache::add_copy(Lease& lease, NodeId node) {
  const Blocks size = tree_[node].size();
  if (uses_[node].pins > 0) {
    lease.copies += size;
    reserved_ += size;
    return;
  }
  const NodeId copy = add_unnamed(size);
  idle_.splice(uses_[node].entry, idle_, uses_[copy].entry);
  if (uses_[node].twin != PrefixTree::kRoot) return;
  uses_[node].twin = copy;
  uses_[copy].twin = node;
}

PagedCache::NodeId PagedCache::add_unnamed(Blocks size) {
  const NodeId node = tree_.add_unnamed(size);
  track(node, 0);
  evictable_ += size;
  return node;
}

void PagedCache::part_twins(NodeId node) {
  uses_[std::exchange(uses_[node].twin, PrefixTree::kRoot)].twin = PrefixTree::kRoot;
}

// Swaps reserved blocks of the lease for the tree's, up to the end of `last`.
void PagedCache::extend_pin(Lease& lease, NodeId last) {
  for (NodeId id = last; id != lease.node; id = tree_[id].parent) {
    if (uses_[id].pins++ > 0) continue;
    held_.splice(held_.end(), idle_, uses_[id].entry);
    pinned_ += tree_[id].size();
    evictable_ -= tree_[id].size();
  }
  reserved_ -= tree_[last].end - lease.shared;
  lease.node = last;
  lease.shared = tree_[last].end;
}

void PagedCache::track(NodeId node, int pins) {
  uses_.resize(tree_.id_limit());
  Order& order = pins > 0 ? held_ : idle_;
  uses_[node] = {pins, order.insert(order.end(), node)};
}

void PagedCache::evict_beyond(Blocks limit) {
  while (in_use() + evictable_ > limit) {
    const NodeId oldest = idle_.front();
    const Blocks count = std::min(in_use() + evictable_ - limit, tree_[oldest].size());
    if (count == tree_[oldest].size()) {
      idle_.pop_front();
      part_twins(oldest);
    }
    tree_.trim(oldest, count);
    evictable_ -= count;
  }
}

}  // namespace reprise
