// When the middle of a reply is read, under --batch-reads.
#pragma once

#include <cstdint>
#include <optional>

#include "base/reply.hpp"

namespace reprise {

// Whether a request is read token by token all the same: one of each 16 in a row is.
bool in_gap_sample(std::uint64_t seed, std::uint64_t request_number);

// Serves all the replies of one thread.
class BatchPacer {
 public:
  // Empty if the next event is to be read as it arrives.
  std::optional<Time> next_read(const Reply& so_far, Tokens planned, Time now) const;

  // A server may stop early, or put several tokens in an event. Later replies then expect that.
  void learn(const Reply& ended, Tokens planned);

 private:
  double events_per_token_ = 1;  // About the least of the recent replies.
};

}  // namespace reprise
