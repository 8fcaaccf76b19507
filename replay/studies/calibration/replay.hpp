// Sends a run's own requests through the simulated engine again. It needs no traces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/units.hpp"
#include "replay/engine/engine_profile.hpp"
#include "replay/engine/sequence.hpp"

namespace reprise {

// Indexes name earlier requests of the same list, in which warmup comes first.
struct LoggedRequest {
  Tokens prompt;
  Tokens output;
  Tokens shared;  // With the prompt of `source`.
  std::size_t source = 0;
  // It leaves `pause` after the end of this one, or after the start of its phase.
  std::optional<std::size_t> after;
  Duration pause{};
  std::size_t lane = 0;
  std::uint64_t session = 0;
  std::uint64_t conversation = 0;
  bool warmup = false;
  bool counted = true;  // A success of the window.
};

struct Served {
  Time start;
  Time first_token;
  Time end;
  Tokens cached;
  Overheads overheads;  // Only a replay knows them.
};

// One for each request. A request that the engine refuses takes no time.
std::vector<Served> replay(std::span<const LoggedRequest> requests, const EngineProfile& profile);

// Of the counted requests. Lists are sorted, and may be empty.
struct ServedFigures {
  std::vector<double> ttft_ms;
  std::vector<double> itl_ms;
  double cache_hit = 0;
  double lane_seconds = 0;  // Until each lane's last reply, summed. Throughput falls as it grows.
};

ServedFigures figures_of(std::span<const LoggedRequest> requests, std::span<const Served> served);

}  // namespace reprise
