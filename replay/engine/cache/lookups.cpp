#include "replay/engine/cache/lookups.hpp"

#include <algorithm>
#include <utility>

#include "base/random.hpp"

namespace reprise {

void LookupLog::add(Lookup lookup, const PlannedPrompt& prompt) {
  add(lookup, prompt, tree_.find(prompt.keys, prompt.keys.size()));
}

void LookupLog::add(Lookup lookup, Tokens in, std::size_t source, Tokens shared) {
  PrefixTree::Place known{.depth = whole_blocks(std::min(in, shared), block_size_)};
  if (known.depth.n > 0) {
    known.node = lookups_[source].node;
    while (tree_[known.node].begin >= known.depth) known.node = tree_[known.node].parent;
  }
  PlannedPrompt prompt{{}, in};
  prompt.keys.append(lookups_.size(), whole_blocks(in, block_size_));
  add(lookup, prompt, known);
}

void LookupLog::add(Lookup lookup, const PlannedPrompt& prompt, PrefixTree::Place known) {
  lookup.in = prompt.length;
  lookup.blocks = prompt.keys.size();
  lookup.previous_blocks =
      std::exchange(latest_[mix(lookup.session, lookup.conversation)], lookup.blocks);
  lookup.node = tree_.cut(known);
  if (known.depth < lookup.blocks) lookup.node = tree_.add(lookup.node, prompt.keys, lookup.blocks);
  lookups_.push_back(lookup);
}

}  // namespace reprise
