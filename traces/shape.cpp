#include "traces/shape.hpp"

#include <fmt/core.h>

#include <iterator>

#include "base/error.hpp"
#include "base/random.hpp"
#include "traces/plan.hpp"

namespace reprise {

Shaper::Shaper(const Shape& shape, std::function<void(Trace&&)> keep)
    : shape_{shape}, keep_{std::move(keep)}, scaler_{shape.scale} {
  if (shape.scale <= 0 || shape.scale > 1000) {
    throw InputError{"--scale is out of range",
                     "Give a factor above 0 and up to 1000, such as 0.1."};
  }
  if (shape.sample == 0) throw InputError{"--sample is 0", "Keep at least one session."};
}

const char* Shaper::rejecting_flag(const Trace& trace) const {
  const Tokens peak = peak_context(trace);
  const std::size_t turns = count_requests(trace);
  if (peak < shape_.min_context.value_or(peak)) return "--min-context";
  if (peak > shape_.max_context.value_or(peak)) return "--max-context";
  if (turns < shape_.min_turns.value_or(turns)) return "--min-turns";
  if (turns > shape_.max_turns.value_or(turns)) return "--max-turns";
  return nullptr;
}

void Shaper::add(Trace&& trace) {
  if (shape_.scale != 1) scaler_.scale(trace);
  if (const char* flag = rejecting_flag(trace)) {
    ++left_out_[flag];
    return;
  }
  const std::size_t position = passed_++;
  if (!shape_.sample) return keep_(std::move(trace));
  drawn_.try_emplace(mix(shape_.seed, position), position, std::move(trace));
  if (drawn_.size() > *shape_.sample) {
    drawn_.erase(std::prev(drawn_.end()));
    ++left_out_["--sample"];
  }
}

void Shaper::finish() {
  if (passed_ == 0) {
    std::string causes;
    for (const auto& [flag, count] : left_out_) {
      causes += fmt::format("{}{} left out {}", causes.empty() ? "" : ", ", flag, count);
    }
    throw InputError{"no session is left: " + causes,
                     "Loosen the filters, or add --scale; reprise inspect shows the lengths."};
  }
  std::map<std::size_t, Trace*> in_order;
  for (auto& [lot, drawn] : drawn_) in_order[drawn.first] = &drawn.second;
  for (const auto& [position, trace] : in_order) keep_(std::move(*trace));
  drawn_.clear();
}

}  // namespace reprise
