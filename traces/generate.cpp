#include "traces/generate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/random.hpp"

namespace reprise {
namespace {

// Standard deviations of the logarithm, from the ratio of real sessions' p90 to their median.
constexpr double kTurnsSpread = 0.96;
constexpr double kFirstPromptSpread = 0.7;
constexpr double kGrowthSpread = 1.5;
constexpr double kOutputSpread = 1.11;
constexpr double kThinkSpread = 1.9;

// The server that the sessions are imagined to have been recorded on.
constexpr std::int64_t kRecordedTtftMs = 1500;
constexpr std::int64_t kRecordedTokenMs = 16;

// After a pause of an hour, a compacted context would read as another session's.
constexpr std::int64_t kLongestThinkMs = 3'000'000;
constexpr Tokens kSmallestContext{512};
constexpr std::size_t kMostTurns = 10'000;
constexpr std::size_t kLongestToMedianSession = 10;

void check_generate_options(const GenerateOptions& options) {
  if (options.max_context < kSmallestContext || options.max_context > kMaxTokens) {
    throw InputError{"the context limit is out of range", "Give one from 512 to 100M tokens."};
  }
  if (2 * options.system_tokens.n > options.max_context.n) {
    throw InputError{"the system prompt takes over half of the context limit",
                     "Lower --system-tokens or raise --max-context."};
  }
  for (const std::size_t count : {options.turns, options.subagent_turns, options.fan_out}) {
    if (count == 0 || count > kMostTurns) {
      throw InputError{"a number of turns or subagents is out of range", "Give 1 to 10,000."};
    }
  }
}

class SessionGenerator {
 public:
  SessionGenerator(const GenerateOptions& options, std::size_t index)
      : options_{options}, random_{mix(options.seed, index)} {}

  std::vector<Entry> main_agent() {
    Context context = opening(options_.system_tokens, {}, options_.first_prompt);
    std::vector<Entry> entries;
    std::int64_t now_ms = 0;
    for (std::int64_t left = draw_turns(options_.turns); left > 0; --left) {
      entries.emplace_back(turn(context, now_ms));
      if (left > 1 && random_.chance(options_.spawn_chance)) spawn(entries, now_ms);
    }
    return entries;
  }

 private:
  struct Context {
    Tokens system;
    Tokens size;  // Of the next prompt.
    BlockIds ids;
    bool started = false;
  };

  // Log-normal, cut at three standard deviations, and from 1 to `most`.
  std::int64_t draw(std::int64_t median, double spread, std::int64_t most) {
    const double factor = std::exp(spread * std::clamp(random_.normal(), -3.0, 3.0));
    return std::llround(
        std::clamp(static_cast<double>(median) * factor, 1.0, static_cast<double>(most)));
  }

  // No one part takes more than an eighth of the context, so a compacted context always fits.
  Tokens draw_tokens(Tokens median, double spread) {
    return {draw(median.n, spread, options_.max_context.n / 8)};
  }

  // A whole block follows the system prompt, so that later turns keep a user message.
  Context opening(Tokens system, BlockIds ids, Tokens prompt) {
    const Tokens least = tokens_in(covering_blocks(system, kDefaultBlockSize), kDefaultBlockSize);
    const Tokens size = system + draw_tokens(prompt, kFirstPromptSpread);
    return {system, std::max(size, least + kDefaultBlockSize), std::move(ids)};
  }

  // At least one, without which the context would read as another conversation's.
  static Blocks lasting_blocks(const Context& context) {
    return std::max(Blocks{1}, whole_blocks(context.system, kDefaultBlockSize));
  }

  void compact(Context& context) {
    context = opening(context.system, context.ids.slice({}, lasting_blocks(context)),
                      {context.size.n / 10});
  }

  void rewrite(Context& context) {
    const Blocks history = context.ids.size() - lasting_blocks(context);
    const Blocks kept{static_cast<std::int64_t>(random_.below(history.n))};
    context.ids = context.ids.slice({}, lasting_blocks(context) + kept);
  }

  std::int64_t draw_turns(std::size_t median) {
    return draw(median, kTurnsSpread, median * kLongestToMedianSession);
  }

  Request turn(Context& context, std::int64_t& now_ms) {
    Request request{.model = "agent", .out = draw_tokens(options_.output, kOutputSpread)};
    if (context.started) {
      const auto median_ms = static_cast<std::int64_t>(to_ms(options_.think_time));
      const std::int64_t think_ms =
          median_ms == 0 ? 0 : draw(median_ms, kThinkSpread, kLongestThinkMs);
      now_ms += think_ms;
      request.think_time = static_cast<double>(think_ms) / 1000;
      if (random_.chance(options_.compaction) ||
          context.size + request.out > options_.max_context) {
        compact(context);
      } else if (random_.chance(options_.rewrite)) {
        rewrite(context);
      }
    }
    const Blocks added = whole_blocks(context.size, kDefaultBlockSize) - context.ids.size();
    context.ids.append({next_id_, added.n});
    next_id_ += added.n;

    const std::int64_t api_ms = kRecordedTtftMs + kRecordedTokenMs * request.out.n;
    request.t = static_cast<double>(now_ms) / 1000;
    request.api_time = static_cast<double>(api_ms) / 1000;
    request.in = context.size;
    request.ids = context.ids;
    now_ms += api_ms;
    context.size += request.out + draw_tokens(options_.growth, kGrowthSpread);
    context.started = true;
    return request;
  }

  // A session's subagents share a system prompt, which is not the main agent's.
  void spawn(std::vector<Entry>& entries, std::int64_t& now_ms) {
    const Tokens system{options_.system_tokens.n / 2};
    if (subagents_ == 0) {
      subagent_system_.append({next_id_, whole_blocks(system, kDefaultBlockSize).n});
      next_id_ += subagent_system_.size().n;
    }
    const std::int64_t start_ms = now_ms;
    for (std::size_t left = 1 + random_.below(options_.fan_out); left > 0; --left) {
      Subagent child{.t = static_cast<double>(start_ms) / 1000,
                     .agent_id = fmt::format("agent_{:03}", ++subagents_),
                     .system_tokens = system};
      Context context = opening(system, subagent_system_, {options_.first_prompt.n / 10});
      std::int64_t child_ms = start_ms;
      for (auto turns = draw_turns(options_.subagent_turns); turns > 0; --turns) {
        child.entries.emplace_back(turn(context, child_ms));
      }
      child.duration_ms = static_cast<double>(child_ms - start_ms);
      now_ms = std::max(now_ms, child_ms);
      entries.emplace_back(std::move(child));
    }
  }

  GenerateOptions options_;
  Random random_;
  BlockId next_id_ = 0;
  std::size_t subagents_ = 0;
  BlockIds subagent_system_;
};

}  // namespace

Trace generate_trace(const GenerateOptions& options, std::size_t index) {
  check_generate_options(options);
  return {.id = fmt::format("generated-{}-{:05}", options.seed, index + 1),
          .system_tokens = options.system_tokens,
          .entries = SessionGenerator{options, index}.main_agent()};
}

std::vector<Trace> generate_traces(const GenerateOptions& options) {
  std::vector<Trace> traces;
  for (std::size_t i = 0; i < options.sessions; ++i) traces.push_back(generate_trace(options, i));
  return traces;
}

}  // namespace reprise
