// Agent logs hold neither whole prompts nor their tokens. Lengths come from the usage, and what
// two prompts share from how one led to the other.
#include <algorithm>

#include "traces/logs/session.hpp"

namespace reprise::logs {
namespace {

Blocks blocks_in(Tokens tokens) { return whole_blocks(tokens, kDefaultBlockSize); }

// The hidden prefix is in every prompt of its kind, so the prompt that leaves it the least room
// sizes it. It has a block at least: the plan splits a conversation where nothing is shared.
std::unordered_map<Key, Blocks> size_hidden_prefixes(const Session& session) {
  std::unordered_map<Key, Blocks> hidden;
  for (const Agent& agent : session.agents) {
    for (const std::size_t index : agent.calls) {
      const Call& call = session.calls[index];
      const Tokens shown = std::max(call.extends ? Tokens{} : call.shown, Tokens{1});
      const Blocks room = std::max(blocks_in(call.in - shown), Blocks{1});
      Blocks& least = hidden.try_emplace(agent.kind, room).first->second;
      least = std::min(least, room);
    }
  }
  return hidden;
}

class PrefixSharing {
 public:
  explicit PrefixSharing(const Session& session)
      : calls_{&session.calls}, kinds_(session.calls.size()), turn_starts_(session.calls.size()) {
    prefixes_.hidden = size_hidden_prefixes(session);
    for (const Agent& agent : session.agents) {
      for (const std::size_t call : agent.calls) kinds_[call] = agent.kind;
    }
    for (std::size_t call = 0; call < calls_->size(); ++call) add(call);
    for (const auto& [kind, opening] : openings_) prefixes_.reused[opening.first_call] = {};
  }

  Prefixes take() { return std::move(prefixes_); }

 private:
  struct Opening {
    BlockIds ids;
    std::size_t first_call = 0;  // In time: nothing was cached for it.
  };

  BlockIds::Run new_ids(Blocks count) {
    next_id_ += count.n;
    return {next_id_ - count.n, count.n};
  }

  const BlockIds& hidden_ids(std::size_t call) {
    const auto [found, is_new] = openings_.try_emplace(kinds_[call], Opening{{}, call});
    Opening& opening = found->second;
    if (is_new) opening.ids.append(new_ids(prefixes_.hidden.at(kinds_[call])));
    if ((*calls_)[call].start < (*calls_)[opening.first_call].start) opening.first_call = call;
    return opening.ids;
  }

  // A prompt that grew keeps all of the last one. One that shrank has lost the reasoning or the
  // tool results since the user last spoke or, if even that leaves too much, all its history.
  Blocks kept_blocks(std::size_t index, std::size_t before) const {
    const Tokens in = (*calls_)[index].in;
    if (in >= (*calls_)[before].in) return prefixes_.ids[before].size();
    if (in > turn_starts_[before]) return blocks_in(turn_starts_[before]);
    return prefixes_.hidden.at(kinds_[index]);
  }

  void add(std::size_t index) {
    const Call& call = (*calls_)[index];
    const Blocks size = blocks_in(call.in);
    BlockIds ids;
    turn_starts_[index] = call.in;
    if (const std::optional<std::size_t> before = call.extends) {
      ids = prefixes_.ids[*before].slice({}, std::min(kept_blocks(index, *before), size));
      if (!call.prompted) turn_starts_[index] = std::min(call.in, turn_starts_[*before]);
    } else {
      ids = hidden_ids(index).slice({}, size);
    }
    prefixes_.reused.push_back(ids.size());
    ids.append(new_ids(size - ids.size()));
    prefixes_.ids.push_back(std::move(ids));
  }

  const std::vector<Call>* calls_;
  std::vector<Key> kinds_;
  std::vector<Tokens> turn_starts_;  // By call: the prompt's length when the user last spoke.
  std::unordered_map<Key, Opening> openings_;
  BlockId next_id_ = 0;
  Prefixes prefixes_;
};

}  // namespace

Prefixes share_prefixes(const Session& session) { return PrefixSharing{session}.take(); }

}  // namespace reprise::logs
