#include "replay/engine/planned_prompt.hpp"

#include <algorithm>
#include <functional>
#include <string>

#include "base/random.hpp"

namespace reprise {
namespace {

enum PromptSource : std::uint64_t { kHeaderSource, kMarkerSource, kTailSource, kTemplateSource };

// Reads a turn's ids from the front, as stretches of the one long text that they index.
class IdReader {
 public:
  IdReader(const BlockIds& ids, Tokens block_size, std::uint64_t space)
      : run_{ids.runs().data()}, block_size_{block_size}, space_{space} {}

  void copy(Tokens count, BlockCutter& to) {
    while (count.n > 0) {
      const Tokens left = tokens_in({run_->count}, block_size_) - used_;
      const Tokens taken = std::min(count, left);
      // Unsigned, since an id may be a hash of any size.
      const std::uint64_t start =
          static_cast<std::uint64_t>(run_->first) * static_cast<std::uint64_t>(block_size_.n);
      to.append(space_, start + static_cast<std::uint64_t>(used_.n), taken);
      count -= taken;
      used_ = taken == left ? Tokens{} : used_ + taken;
      if (taken == left) ++run_;
    }
  }

 private:
  const BlockIds::Run* run_;
  Tokens used_;
  Tokens block_size_;
  std::uint64_t space_;
};

}  // namespace

PlannedPrompt recorded_prompt(const Plan& plan, TurnRef turn, std::uint64_t space,
                              Tokens block_size) {
  const Turn& planned = plan.turn(turn);
  const Tokens hashed = std::min(tokens_in(planned.ids.size(), plan.block_size),
                                 tokens_in(covering_blocks(planned.in, block_size), block_size));
  BlockCutter cutter{block_size};
  IdReader{planned.ids, plan.block_size, space}.copy(hashed, cutter);
  return {cutter.take(), planned.in};
}

PlannedPrompt replayed_prompt(const Plan& plan, TurnRef turn,
                              std::optional<std::uint64_t> cache_scope, const EngineProfile& engine,
                              std::size_t model) {
  const std::hash<std::string> hash;
  const std::uint64_t space = hash(plan.shared_scope.empty() ? plan.trace_id : plan.shared_scope);
  IdReader ids{plan.turn(turn).ids, plan.block_size, space};
  BlockCutter cutter{engine.block_size};
  cutter.append(mix(kTemplateSource, model), 0, engine.template_tokens);
  const auto add_header = [&](Role role) {
    cutter.append(mix(mix(kHeaderSource, model), static_cast<std::uint64_t>(role)), 0,
                  engine.message_tokens);
  };
  for (const Message& message : plan.messages(turn)) {
    add_header(message.role);
    if (message.role == Role::user && cache_scope) {
      cutter.append(mix(kMarkerSource, *cache_scope), 0, kMarkerTokens);
      cache_scope.reset();
    }
    ids.copy(tokens_in(message.end - message.begin, plan.block_size), cutter);
    if (message.tail.n == 0) continue;
    const std::uint64_t place = mix(hash(plan.trace_id), mix(turn.conversation, turn.turn));
    cutter.append(mix(kTailSource, place), 0, message.tail);
  }
  add_header(Role::assistant);
  return {cutter.take(), cutter.tokens()};
}

}  // namespace reprise
