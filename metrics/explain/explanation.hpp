// Why a run's requests were slow, and why its reusable tokens were computed again.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "metrics/explain/finding.hpp"

namespace reprise {
namespace explain {

// An amount, split by the enumerators of `Cause`, of which `unexplained` is the last.
template <class Cause>
struct Split {
  static constexpr std::size_t kSize = static_cast<std::size_t>(Cause::unexplained) + 1;

  double& operator[](Cause cause) { return parts[static_cast<std::size_t>(cause)]; }
  double operator[](Cause cause) const { return parts[static_cast<std::size_t>(cause)]; }
  double total() const { return std::accumulate(parts.begin(), parts.end(), 0.0); }
  double share(Cause cause) const { return total() > 0 ? (*this)[cause] / total() : 0; }
  Cause largest() const {
    return static_cast<Cause>(std::ranges::max_element(parts) - parts.begin());
  }
  void add(const Split& other, double factor = 1) {
    for (std::size_t i = 0; i < kSize; ++i) parts[i] += factor * other.parts[i];
  }
  // Adds `amount` in the proportions of `like`.
  void add_like(const Split& like, double amount) {
    if (like.total() > 0) return add(like, amount / like.total());
    (*this)[Cause::unexplained] += amount;
  }

  std::array<double, kSize> parts{};
};

enum class Loss : std::uint8_t {
  eviction,   // No worker held the tokens any more.
  routing,    // Another worker did.
  alignment,  // This one did, but cannot resume there.
  unexplained,
};
enum class Wait : std::uint8_t {
  client,
  front_end,
  queued,
  new_prompt,
  recomputed,
  transfer,
  unexplained
};
// What a queued request waited for.
enum class Behind : std::uint8_t {
  new_prompts,
  recomputed,
  transfers,  // Of requests that hold the room which it needs.
  step,       // The one that was running when it arrived.
  replies,    // To end and free a slot or KV memory.
  pause,      // No stream of its worker got a token, and no prefill accounts for that.
  unexplained,
};
enum class Slowing : std::uint8_t { decode, batch, new_prompts, recomputed, pause, unexplained };

// Seconds, of one request or summed.
struct TtftSplit {
  double mean() const { return waits.total() / static_cast<double>(requests); }
  void add(const TtftSplit& other) {
    requests += other.requests;
    waits.add(other.waits);
    behind.add(other.behind);
    own_losses.add(other.own_losses);
    others_losses.add(other.others_losses);
  }

  std::int64_t requests = 0;
  Split<Wait> waits;
  Split<Behind> behind;       // Of Wait::queued.
  Split<Loss> own_losses;     // Of Wait::recomputed.
  Split<Loss> others_losses;  // Of Behind::recomputed.
};

struct LostTokens {
  double reusable = 0;
  double computed = 0;  // New and lost.
  Split<Loss> tokens;

  double block_size = 1;         // Of which every cached count is a multiple.
  bool checkpoints = false;      // Hits end only where an earlier prompt ended or branched.
  bool by_router = false;        // The router counted the tokens that other workers held.
  std::int64_t moved = 0;        // Misses whose latest copy is known to be on another worker.
  std::int64_t older_turns = 0;  // Misses whose cached count was an older turn's length.
  // The reuse distance that half of the prompts survived: at most one is known.
  std::optional<double> kept_tokens, kept_conversations, kept_seconds;
};

struct StreamSplit {
  std::int64_t streams = 0;          // In the slowest tenth, by time per token.
  Split<Slowing> seconds_per_token;  // Their mean.
};

struct ListedRequest {
  std::string id;
  std::string conversation;
  std::string worker;  // Empty if not known.
  std::size_t turn = 0;
  std::size_t lane = 0;
  double start_s = 0;  // Since the run began.
  double new_tokens = 0;
  std::optional<Split<Loss>> lost_tokens;
  TtftSplit ttft;
  std::string blocker;   // Of a slow request: the id of the longest prefill that it waited for.
  double held_up_s = 0;  // Of a blocker: what others waited for its prefill, summed.
};

}  // namespace explain

struct Explanation {
  bool simulated = false;
  explain::TtftSplit all;                   // Of the successes of the profiling phase.
  explain::TtftSplit tail;                  // Their slowest tenth.
  std::optional<explain::LostTokens> lost;  // Absent without cached counts.
  std::optional<explain::StreamSplit> streams;
  std::vector<explain::ListedRequest> slowest;
  std::vector<explain::ListedRequest> blockers;

  std::size_t workers = 0;     // That compute prompts. 0: not known.
  bool workers_mixed = false;  // There are several, and the run cannot tell which served a request.
  bool preempted = false;

  std::vector<Finding> findings;  // The weightiest first. Never empty.
  Finding stream_finding;
  std::vector<std::string> notes;  // What the run does not show, and how to record it.
};

}  // namespace reprise
