#include "metrics/summary/uncertainty.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "metrics/summary/intervals.hpp"

namespace reprise {

std::optional<double> margin_at(const std::vector<StandardError>& errors, double risk) {
  std::optional<double> widest;
  for (const auto& [size, freedom] : errors) {
    widest = std::max(widest.value_or(0), size * student_quantile(freedom, 1 - risk));
  }
  return widest;
}

void Influences::add(std::uint32_t play, double progress, double influence) {
  const auto last = static_cast<double>(stretches_.size() - 1);
  const auto stretch = static_cast<std::size_t>(std::clamp(progress * (last + 1), 0.0, last));
  for (Unit* unit : {&plays_[play % plays_.size()], &stretches_[stretch]}) {
    unit->influence += influence;
    unit->requests += 1;
  }
}

std::vector<StandardError> Influences::errors() const {
  constexpr std::size_t kFewestUnits = 5;
  std::vector<double> sums;
  const auto error_of = [&](const auto& units) {
    sums.clear();
    double squares = 0;
    double requests = 0;
    double request_squares = 0;
    for (const Unit& unit : units) {
      if (unit.requests == 0) continue;
      sums.push_back(unit.influence);
      requests += unit.requests;
      request_squares += unit.requests * unit.requests;
    }
    const double total = std::accumulate(sums.begin(), sums.end(), 0.0);
    for (const double sum : sums)
      squares += std::pow(sum - total / static_cast<double>(sums.size()), 2);
    // Kish's effective number: as many equal units would tell as much.
    const double effective = std::max(requests * requests / std::max(request_squares, 1.0), 4.0);
    return StandardError{std::sqrt(squares * effective / (effective - 1)), effective - 1};
  };
  StandardError by_time = error_of(stretches_);
  if (sums.size() < kFewestUnits) return {};
  // A queue that outlasts a stretch carries its error into the next.
  // So few stretches show some persistence by chance, which is taken off.
  constexpr double kByChance = 0.2;
  const double carried = std::max(persistence(sums) - kByChance, 0.0);
  by_time.size *= std::sqrt((1 + carried) / (1 - carried));
  const StandardError by_play = error_of(plays_);
  if (sums.size() < kFewestUnits) return {by_time};
  return {by_time, by_play};
}

std::vector<Duration> look_times(Duration window) {
  std::vector<Duration> times;
  for (Duration at = std::min<Duration>(window / 5, std::chrono::minutes{1});
       at > Duration{} && at < window * 4 / 5; at += at / 2 + Duration{1}) {
    times.push_back(at);
  }
  return times;
}

}  // namespace reprise
