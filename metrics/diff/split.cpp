#include "metrics/diff/split.hpp"

#include <algorithm>

namespace reprise {
namespace {

struct PairGroup {
  const char* name;
  const char* label;
  const char* words;  // In a sentence.
  bool (*holds)(const TurnPair&);
};

bool any_pair(const TurnPair& /*pair*/) { return true; }

double prompt_of(const TurnPair& pair) { return pair.before->sample.planned_in.value(); }

// Unknown without counts. The lesser of the two sides', so that a lost hit is a miss either way.
double cached_share(const TurnPair& pair) {
  const auto share = [](const Sample& s) { return s.cached.value() / s.prompt.value(); };
  return std::fmin(share(pair.before->sample), share(pair.after->sample));
}

using P = const TurnPair&;
// The first of each stands for all.
const std::vector<PairGroup> kAgentGroups{
    {"", "", "", any_pair},
    {"roots", "Root agents", " of root agents", [](P p) { return p.before->sample.root; }},
    {"subagents", "Subagents", " of subagents", [](P p) { return !p.before->sample.root; }}};
const std::vector<PairGroup> kCacheGroups{
    {"", "", "", any_pair},
    {"hits", "Cache hits", " that hit the cache", [](P p) { return cached_share(p) >= 0.5; }},
    {"misses", "Cache misses", " that missed the cache",
     [](P p) { return cached_share(p) < 0.5; }}};
const std::vector<PairGroup> kLengthGroups{
    {"", "", "", any_pair},
    {"under_10k", "Prompts under 10k", " under 10k", [](P p) { return prompt_of(p) < 10'000; }},
    {"10k_to_100k", "Prompts of 10k to 100k", " of 10k to 100k",
     [](P p) { return prompt_of(p) >= 10'000 && prompt_of(p) <= 100'000; }},
    {"over_100k", "Prompts over 100k", " over 100k", [](P p) { return prompt_of(p) > 100'000; }}};

}  // namespace

std::vector<GroupChange> split_change(const Pairing& pairing) {
  std::vector<GroupChange> changes;
  for (const auto* groups : {&kAgentGroups, &kCacheGroups, &kLengthGroups}) {
    for (const PairGroup& group : std::span{*groups}.subspan(1)) {
      std::vector<TurnPair> pairs;
      std::ranges::copy_if(pairing.pairs, std::back_inserter(pairs), group.holds);
      if (pairs.empty()) continue;
      changes.push_back({group.name, group.label, pairs.size(),
                         typical_change(pairing, pairs, Timing::itl),
                         typical_change(pairing, pairs, Timing::ttft)});
    }
  }
  return changes;
}

std::string place_of_change(const Pairing& pairing, Timing timing, bool worse) {
  std::vector<std::pair<TurnPair, double>> changes;
  double total = 0;
  for (const TurnPair& pair : pairing.pairs) {
    const double change = log_ratio(pair, timing).value_or(0) * (worse ? 1 : -1);
    changes.emplace_back(pair, change);
    total += change;
  }
  if (total <= 0) return {};
  // A group must hold this much more of the change than of the pairs, and a narrower one more
  // still.
  double best_lead = 0.4;
  std::string best;
  for (const PairGroup& agent : kAgentGroups) {
    for (const PairGroup& length : kLengthGroups) {
      for (const PairGroup& cache : kCacheGroups) {
        double of_change = 0;
        double of_pairs = 0;
        for (const auto& [pair, change] : changes) {
          if (!agent.holds(pair) || !length.holds(pair) || !cache.holds(pair)) continue;
          of_change += change / total;
          of_pairs += 1 / static_cast<double>(changes.size());
        }
        const double lead = std::min(of_change, 1.0) - of_pairs;
        if (of_change < 0.7 || lead <= best_lead) continue;
        best_lead = lead + 0.02;
        best = std::string{of_change >= 0.9 ? "all" : "most"} + " of it in prompts" + length.words +
               agent.words + cache.words;
      }
    }
  }
  return best;
}

}  // namespace reprise
