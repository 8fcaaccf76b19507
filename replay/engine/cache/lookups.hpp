// The prompts of a cache study, in the order in which the cache meets them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/planned_prompt.hpp"
#include "replay/engine/prefix_tree.hpp"

namespace reprise {

struct Lookup {
  Time at;  // On the clock by which a time-to-live runs.
  std::uint64_t session = 0;
  std::uint64_t conversation = 0;  // Within the session.
  bool counted = true;             // Otherwise it only takes room, as a warmup request does.

  // While it is in flight, on the replay's clock, for routers that weigh the load.
  Time sent;
  Time first_token;
  Time ended;

  bool holds = false;  // Its blocks cannot be evicted until a later lookup has used them.

  // LookupLog::add() fills these in.
  Tokens in;
  Blocks blocks;
  Blocks previous_blocks;  // Of its conversation's previous prompt.
  PrefixTree::NodeId node = PrefixTree::kRoot;
};

class LookupLog {
 public:
  explicit LookupLog(Tokens block_size) : block_size_{block_size} {}

  void add(Lookup lookup, const PlannedPrompt& prompt);

  // A prompt of which only this is known: its first `shared` tokens are those of lookup `source`,
  // and the rest is new.
  void add(Lookup lookup, Tokens in, std::size_t source, Tokens shared);

  // Replaces the lookups with some of them, in any order and any number of times.
  void rearrange(std::vector<Lookup> lookups) { lookups_ = std::move(lookups); }

  Tokens block_size() const { return block_size_; }
  const std::vector<Lookup>& lookups() const { return lookups_; }
  // Each prompt ends where a node ends, so all blocks of a node have the same users.
  const PrefixTree& tree() const { return tree_; }

 private:
  void add(Lookup lookup, const PlannedPrompt& prompt, PrefixTree::Place known);

  Tokens block_size_;
  PrefixTree tree_;
  std::vector<Lookup> lookups_;
  std::unordered_map<std::uint64_t, Blocks> latest_;  // By session and conversation.
};

}  // namespace reprise
