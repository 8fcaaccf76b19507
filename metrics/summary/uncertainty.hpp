// The uncertainty of an estimate at any confidence, for tests that are many or are repeated.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/units.hpp"

namespace reprise {

// One way in which an estimate may be off.
struct StandardError {
  double size = 0;
  double freedom = 1;  // Degrees, for Student's t.
};

// The widest of their margins, which the error passes on one side with a chance of `risk`.
// Absent if there is none.
std::optional<double> margin_at(const std::vector<StandardError>& errors, double risk);

// What each request adds to an estimate's error. Summing that by play, and by stretch of time,
// gives what drawing those anew would give, without the noise of the draws.
class Influences {
 public:
  // `progress` is from 0 to 1.
  void add(std::uint32_t play, double progress, double influence);

  // By time and, with enough plays, by play. None if the requests fill too few stretches.
  std::vector<StandardError> errors() const;

 private:
  struct Unit {
    double influence = 0;
    double requests = 0;
  };

  std::array<Unit, 251>
      plays_{};  // More are pooled. A prime, so that no pattern of lanes lines up.
  std::array<Unit, 16> stretches_{};
};

// The times into a window at which a run is looked at, to see whether it can stop. A test that is
// made at each of them takes an equal part of the risk.
std::vector<Duration> look_times(Duration window);

}  // namespace reprise
