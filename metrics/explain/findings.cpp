#include "metrics/explain/findings.hpp"

#include <fmt/core.h>

#include <functional>
#include <utility>

#include "base/wording.hpp"

namespace reprise::explain {
namespace {

// Below this mean TTFT of the slowest tenth, no part of it is worth a change.
constexpr double kShortTtft = 0.1;
// The share of TTFT, or of the computed tokens, from which a cause is named.
constexpr double kNoticeable = 0.1;
// New prompts must be computed, so a cause that can be removed goes first from this share on.
constexpr double kWorthRemoving = 0.25;

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string loss_evidence(const Explanation& e, const LostTokens& lost, Loss loss) {
  const char* where = e.workers_mixed ? " on all workers" : e.workers > 1 ? " on their worker" : "";
  switch (loss) {
    case Loss::eviction:
      if (lost.kept_tokens) {
        return fmt::format(": prompts were gone once about {} other tokens had been used{}",
                           si_text(*lost.kept_tokens), where);
      }
      if (lost.kept_conversations) {
        return fmt::format(": prompts were gone once about {:.0f} other conversations had run{}",
                           *lost.kept_conversations - 0.5, where);
      }
      if (!lost.kept_seconds) return "";
      return fmt::format(": prompts were gone after about {} unused",
                         wait_text(*lost.kept_seconds));
    case Loss::routing:
      if (lost.by_router)
        return ": the router knew of a longer cached prefix than the one that it chose";
      if (lost.moved > 0) {
        return fmt::format(": {} went to another worker than the one that had the prompt",
                           count_text(lost.moved, "request"));
      }
      if (lost.older_turns == 0) return ": prompts missed however recently they had been used";
      return fmt::format(
          ": prompts missed however recently they had been used, and {} hit only an older turn, as "
          "happens on another worker",
          count_text(lost.older_turns, "request"));
    case Loss::alignment:
      if (lost.checkpoints)
        return ": hits end where an earlier prompt ended or branched, however recent the rest";
      return lost.block_size > 1 ? fmt::format(": hits come in blocks of {:.0f}", lost.block_size)
                                 : "";
    case Loss::unexplained:
      break;
  }
  return ": the run does not show whether they were evicted or on another worker";
}

Finding loss_finding(const Explanation& e, Loss loss) {
  switch (loss) {
    case Loss::eviction:
      return {"eviction", "cache eviction", "recomputing evicted tokens",
              e.lost && e.lost->kept_conversations
                  ? "Give the server more slots, or lower the load."
                  : "Add KV memory (in llama.cpp, slots) or a host cache tier, or lower the load. "
                    "`reprise cache RUN` gives the size that is needed."};
    case Loss::routing:
      return {"routing", "routing", "recomputing tokens that another worker held",
              "Keep each session on one worker: turn on session affinity, or make the router weigh "
              "cached prefixes more."};
    case Loss::alignment:
      return {"alignment", "cache alignment", "recomputing tokens at which the cache cannot resume",
              "Use a smaller cache block or, for a model with sliding-window or recurrent layers, "
              "save their state more often."};
    case Loss::unexplained:
      break;
  }
  return {"recomputed", "cache misses", "recomputing tokens that the server had seen",
          "Check that prefix caching is on. If there are several workers, name them with "
          "--worker-header."};
}

struct Suspect {
  Finding finding;  // Its text is what the time was spent on.
  std::function<double(const TtftSplit&)> seconds;
  std::optional<Loss> loss;
  double all = 0;  // Shares of TTFT.
  double tail = 0;

  double weight() const { return (all + tail) / 2; }
};

constexpr const char* kShortenSteps =
    "Only shorter steps shorten it: more or faster chips for each worker, or a smaller model.";

// A prefill takes a step however short it is. The quickest streams show a step's length.
Finding new_prompt_finding(const Explanation& e) {
  const double seconds = e.tail.mean() * e.tail.waits.share(Wait::new_prompt);
  if (e.streams && seconds <= 3 * e.streams->seconds_per_token[Slowing::decode]) {
    return {"new_prompt", "new prompt tokens",
            "computing the requests' own new tokens, much of it the fixed cost of a step",
            kShortenSteps};
  }
  return {"new_prompt", "new prompt tokens", "computing the requests' own new tokens",
          "No cache can save this work. Only faster prefill shortens it: larger prefill batches, "
          "or more or faster chips for each worker."};
}

std::vector<Suspect> suspects(const Explanation& e) {
  const auto in = [](Wait wait) { return [=](const TtftSplit& s) { return s.waits[wait]; }; };
  const auto behind = [](Behind what) {
    return [=](const TtftSplit& s) { return s.behind[what]; };
  };
  std::vector<Suspect> list{
      {{"client", "connecting and uploading", "connecting and uploading the prompt",
        "Run Reprise nearer to the server, and check that the server keeps connections open and "
        "reads them promptly."},
       in(Wait::client)},
      {{"front_end", "the server's front end",
        "in the server's front end, before the engine had the prompt",
        "A cache hit saves none of this time. Give the front end more CPU or more processes, or a "
        "faster tokenizer."},
       in(Wait::front_end)},
      {new_prompt_finding(e), in(Wait::new_prompt)},
      {{"queued", e.lost ? "queueing behind new prompts" : "queueing behind prefills",
        e.lost ? "queued behind other requests' new prompts"
               : "queued behind other requests' prefills",
        "Let short prefills pass long ones (vLLM: --long-prefill-token-threshold), add prefill "
        "capacity, or lower the load."},
       behind(Behind::new_prompts)},
      {{"queued", "the step under way", "queued until the engine's running step had ended",
        kShortenSteps},
       behind(Behind::step)},
      {{"queued", "queueing for a slot or KV memory",
        "queued until running replies made room for them",
        "Allow more requests at once, add KV memory or workers, or lower the load."},
       behind(Behind::replies)},
      {{"queued", "pauses of the engine",
        "queued while the engine stood still: no stream got a token, and no prefill accounts for "
        "it",
        "Look in the server's log at the slowest requests' times. Saving or loading a host cache "
        "can block an engine so; if it has one, try without."},
       behind(Behind::pause)},
      {{"queued", "the engine's queue",
        "in the engine's queue, behind work that this run does not show",
        "Add prefill capacity or lower the load. The server's log may show what it was doing."},
       behind(Behind::unexplained)},
      {{"transfer", "KV transfer", "moving KV from a cache tier or between workers, or waiting to",
        "Check the link's bandwidth, and that the receiving worker has room."},
       [](const TtftSplit& s) { return s.waits[Wait::transfer] + s.behind[Behind::transfers]; }},
      {{"unexplained", "no known cause", "on something that this run does not show",
        e.lost
            ? "Look for the slowest requests in the server's log; `reprise explain RUN` lists them."
            : "It may be cache misses: have the server report cached tokens, and run again."},
       in(Wait::unexplained)}};
  for (const Loss loss : {Loss::eviction, Loss::routing, Loss::alignment, Loss::unexplained}) {
    list.push_back({loss_finding(e, loss),
                    [=](const TtftSplit& s) { return s.own_losses[loss] + s.others_losses[loss]; },
                    loss});
  }
  for (Suspect& suspect : list) {
    suspect.all = suspect.seconds(e.all) / std::max(e.all.waits.total(), 1e-12);
    suspect.tail = suspect.seconds(e.tail) / std::max(e.tail.waits.total(), 1e-12);
  }
  std::ranges::stable_sort(list, std::greater{}, &Suspect::weight);
  // Recomputing is one cost, however its causes divide it.
  double recomputing = 0;
  for (const Suspect& suspect : list) recomputing += suspect.loss ? suspect.weight() : 0;
  if (e.lost && !list[0].loss && recomputing > list[0].weight()) {
    const auto most =
        std::ranges::find(list, std::optional{e.lost->tokens.largest()}, &Suspect::loss);
    std::rotate(list.begin(), most, most + 1);
  }
  if (list[0].finding.cause == "new_prompt" && list[1].finding.cause != "unexplained" &&
      std::max(list[1].all, list[1].tail) >= kWorthRemoving) {
    std::swap(list[0], list[1]);
  }
  return list;
}

std::string lost_sentence(const Explanation& e, Loss loss) {
  if (!e.lost || e.lost->reusable <= 0) return "";
  const double share = e.lost->tokens[loss] / e.lost->reusable;
  return fmt::format(" {} of the reusable tokens were lost that way{}.", share_text(share),
                     loss_evidence(e, *e.lost, loss));
}

Finding worded(const Explanation& e, const Suspect& suspect) {
  Finding finding = suspect.finding;
  const bool queues =
      suspect.loss && e.all.others_losses[*suspect.loss] > 0.1 * suspect.seconds(e.all);
  finding.text = fmt::format("{} of all TTFT, and {} of the slowest tenth's, was spent {}{}.",
                             percent(suspect.all), percent(suspect.tail), finding.text,
                             queues ? ", or queued behind that" : "");
  if (suspect.loss) finding.text += lost_sentence(e, *suspect.loss);
  return finding;
}

// Work that was done twice matters even where it costs little time.
std::optional<Loss> noticeable_loss(const Explanation& e) {
  if (!e.lost) return std::nullopt;
  const Loss loss = e.lost->tokens.largest();
  const double tokens = e.lost->tokens[loss];
  const bool matters =
      tokens > 2 * kNoticeable * e.lost->computed && tokens > 0.02 * e.lost->reusable;
  return matters ? std::optional{loss} : std::nullopt;
}

}  // namespace

std::string wait_text(double seconds) {
  return seconds < 1 ? figure_text(1000 * seconds) + " ms" : figure_text(seconds) + " s";
}

std::vector<Finding> ttft_findings(const Explanation& explanation) {
  const bool quick = explanation.tail.mean() < kShortTtft;
  const std::optional<Loss> loss = noticeable_loss(explanation);
  std::vector<Finding> findings;
  const std::vector<Suspect> ranked = suspects(explanation);
  for (const Suspect& suspect : ranked) {
    const bool slows = findings.empty() || std::max(suspect.all, suspect.tail) >= 1.5 * kNoticeable;
    if ((slows && !quick) || (loss && suspect.loss == loss)) {
      findings.push_back(worded(explanation, suspect));
    }
  }
  if (!findings.empty()) return findings;
  const std::string short_wait = fmt::format(
      "No request waited long for its first token: the slowest tenth took {} on average.",
      wait_text(explanation.tail.mean()));
  const Finding largest = worded(explanation, ranked.front());
  if (largest.cause == "unexplained" || ranked.front().weight() == 0)
    return {{"none", "nothing slow", short_wait}};
  return {{largest.cause, largest.title, short_wait + ' ' + largest.text}};
}

Finding stream_finding(const Explanation& explanation) {
  if (!explanation.streams) return {};
  Split<Slowing> extra = explanation.streams->seconds_per_token;
  const double slowest = extra.total();
  const double quickest = std::exchange(extra[Slowing::decode], 0);
  if (slowest < 1.5 * quickest || extra.total() < 1e-3) return {};
  Finding finding;
  switch (extra.largest()) {
    case Slowing::batch:
      finding = {"batch", "large batches", "more or longer requests in each step",
                 "Give each worker less load, or limit its batch size."};
      break;
    case Slowing::new_prompts:
      finding = {"new_prompts", "other requests' prefills", "the prefill of others' new prompts",
                 "Prefill in smaller chunks, or on workers of its own."};
      break;
    case Slowing::recomputed:
      finding = loss_finding(
          explanation, explanation.lost ? explanation.lost->tokens.largest() : Loss::unexplained);
      break;
    case Slowing::pause:
      finding = {"pause", "pauses", "pauses that no prefill accounts for",
                 explanation.preempted
                     ? "The server preempted requests: add KV memory, or allow fewer at once."
                     : "Look for preemptions, or a host cache that blocks, in the server's log."};
      break;
    default:
      finding = {"unexplained", "no known cause", "something that this run does not show"};
  }
  finding.text = fmt::format(
      "The slowest tenth of the streams took {} a token, and the quickest {}. {} of the difference "
      "comes from {}.",
      wait_text(slowest), wait_text(quickest), percent(extra.share(extra.largest())), finding.text);
  return finding;
}

}  // namespace reprise::explain
