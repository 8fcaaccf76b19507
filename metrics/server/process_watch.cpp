#include "metrics/server/process_watch.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace reprise {

ProcessWatch::Change ProcessWatch::add_scrape(const std::vector<std::optional<double>>& counters,
                                              std::optional<double> started) {
  const bool was_down = std::exchange(down_, false);
  counters_.resize(counters.size());
  bool fell = false;
  bool came = false;
  bool went = false;
  for (std::size_t i = 0; i < counters.size(); ++i) {
    Counter& counter = counters_[i];
    const std::optional<double>& now = counters[i];
    came |= now && !counter.present;
    went |= !now && counter.present;
    counter.present = now.has_value();
    if (!now) continue;
    const double step = *now - counter.last.value_or(*now);
    fell |= step < 0;
    counter.largest_rise = std::max(counter.largest_rise, step);
    if (!was_down) counter.largest_fall = std::max(counter.largest_fall, -step);
    counter.last = now;
  }
  // Some exporters derive it from the boot time, which wavers by a second.
  const bool other_start = started && started_ && std::abs(*started - *started_) > 2;
  started_ = started;
  const bool swapped = !was_down && (other_start || (came && went));
  falls_ += fell ? 1 : 0;
  swaps_ += swapped ? 1 : 0;
  if (!fell && !other_start && !swapped) return Change::none;
  return was_down ? Change::restarted : Change::replaced;
}

// A restart loses at once what many steps built up. Between replicas, one step makes the fall good.
bool ProcessWatch::saw_replicas() const {
  const auto worst = std::ranges::max_element(counters_, {}, &Counter::largest_fall);
  const bool made_good = worst != counters_.end() && worst->largest_fall > 0 &&
                         2 * worst->largest_rise >= worst->largest_fall;
  return made_good || swaps_ >= 2 || falls_ >= 4;
}

}  // namespace reprise
