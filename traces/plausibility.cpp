#include "traces/plausibility.hpp"

#include <fmt/core.h>

#include <unordered_set>

#include "base/text.hpp"

namespace reprise {
namespace {

// The largest context that the agents' providers offer.
constexpr Tokens kLongestLikelyPrompt{2 << 20};

}  // namespace

void PlausibilityCheck::add(const Trace& trace) {
  std::unordered_set<BlockId> first_ids;
  Tokens before;
  for_each_request(trace.entries, [&](const Request& request) {
    if (request.in > longest_) {
      longest_ = request.in;
      longest_in_ = trace.id;
    }
    if (request.ids.empty()) return;
    if (!first_ids.empty()) ++later_;
    if (request.in > before && request.in.n <= 3 * before.n) ++grown_;
    if (!first_ids.insert(request.ids.runs().front().first).second) ++sharing_;
    before = request.in;
  });
}

std::vector<std::string> PlausibilityCheck::warnings() const {
  std::vector<std::string> all;
  if (longest_ > kLongestLikelyPrompt) {
    all.push_back(fmt::format(
        "A prompt of {} has {} tokens, more than nearly any model takes. The log's counts are "
        "probably running totals, or sums over several requests.",
        printable(longest_in_, 80), with_commas(static_cast<double>(longest_.n))));
  }
  if (grown_ >= 3 && 5 * grown_ >= 4 * later_ && 20 * sharing_ < later_) {
    all.emplace_back(
        "Prompts grow from turn to turn, as in a conversation, but share no prefix. The start of "
        "the prompt probably changes with each request, or each request's blocks got new ids.");
  }
  return all;
}

}  // namespace reprise
