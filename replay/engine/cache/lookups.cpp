#include "replay/engine/cache/lookups.hpp"

#include <utility>

#include "base/random.hpp"

namespace reprise {

void LookupLog::add(Lookup lookup, const PlannedPrompt& prompt) {
  lookup.in = prompt.length;
  lookup.blocks = prompt.keys.size();
  lookup.previous_blocks =
      std::exchange(latest_[mix(lookup.session, lookup.conversation)], lookup.blocks);
  const PrefixTree::Place known = tree_.find(prompt.keys, lookup.blocks);
  lookup.node = tree_.cut(known);
  if (known.depth < lookup.blocks) lookup.node = tree_.add(lookup.node, prompt.keys, lookup.blocks);
  lookups_.push_back(lookup);
}

}  // namespace reprise
