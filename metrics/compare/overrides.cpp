#include "metrics/compare/overrides.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

// A value for all comes first, so that a narrower one wins whatever their order.
template <class T, class Member, class Set>
void apply_each(std::vector<Configuration>& all, std::vector<Override<T>> overrides, bool keep_own,
                Member Configuration::*member, Set set) {
  std::vector<bool> kept;
  kept.reserve(all.size());
  for (const Configuration& c : all) kept.push_back(keep_own && c.*member != Member{});
  std::stable_partition(overrides.begin(), overrides.end(),
                        [](const Override<T>& o) { return o.target.empty(); });
  for (const Override<T>& o : overrides) {
    const bool is_name =
        std::any_of(all.begin(), all.end(), [&](const auto& c) { return c.name == o.target; });
    std::string names;
    bool used = false;
    for (Configuration& c : all) {
      names.append(names.empty() ? "" : ", ").append(c.name);
      if (o.target.empty() || (is_name ? c.name == o.target : c.hardware == lower_case(o.target))) {
        if (!o.target.empty() || !kept[&c - all.data()]) set(c, o.value);
        used = true;
      }
    }
    if (used) continue;
    throw InputError{fmt::format("no configuration or chip is named \"{}\"", printable(o.target)),
                     "The configurations are " + printable(names) + "."};
  }
}

// A count for all goes only to those that lack one.
void apply_chips(std::vector<Configuration>& all, std::vector<Override<int>> counts) {
  const auto for_all = [](const Override<int>& count) { return count.target.empty(); };
  const auto unknown = [](const Configuration& c) { return c.chips == 0 && !c.per_chip; };
  const auto general = std::find_if(counts.rbegin(), counts.rend(), for_all);
  if (general != counts.rend()) {
    for (Configuration& c : all) {
      if (unknown(c)) {
        set_chips(c, general->value);
      } else if (!c.per_chip && c.chips != general->value) {
        c.warnings.push_back(fmt::format("it keeps its own count of {} chips", c.chips));
      }
    }
  }
  std::erase_if(counts, for_all);
  apply_each(all, counts, false, &Configuration::chips, set_chips);
}

}  // namespace

void set_chips(Configuration& c, int chips) {
  if (c.per_chip) {
    throw InputError{fmt::format("the figures of {} are per chip already", printable(c.name)),
                     "Name with --chips only folders of runs that had one count."};
  }
  const double factor = static_cast<double>(std::max(1, c.chips)) / chips;
  for (Measurement& m : c.measurements) {
    m.throughput *= factor;
    if (m.watts) *m.watts *= factor;
    if (auto& range = m.throughput_interval) *range = {range->low * factor, range->high * factor};
  }
  c.chips = chips;
}

double parse_host_memory(const std::string& typed) {
  if (!is_in_bytes(typed) && trimmed(typed) != "0") {
    throw InputError{printable(typed) + " has no unit of bytes", "Write it like 512GB or 2TB."};
  }
  return static_cast<double>(parse_count(typed)) / 1e9;
}

void apply_overrides(std::vector<Configuration>& all, const Overrides& overrides) {
  const bool keep = overrides.keep_own;
  apply_each(all, overrides.hardware, keep, &Configuration::hardware,
             [](Configuration& c, const std::string& chip) { c.hardware = known_chip(chip); });
  apply_chips(all, overrides.chips);
  apply_each(all, overrides.usd_per_chip_hour, keep, &Configuration::usd_per_chip_hour,
             [](Configuration& c, double price) {
               c.usd_per_chip_hour = price;
               c.price_source.clear();
             });
  apply_each(all, overrides.kw_per_chip, keep, &Configuration::kw_per_chip,
             [](Configuration& c, double kw) {
               c.kw_per_chip = kw;
               for (Measurement& m : c.measurements) m.watts.reset();
             });
  apply_each(all, overrides.host_memory_gb, keep, &Configuration::host_memory_gb,
             [](Configuration& c, double gb) {
               if (c.per_chip) {
                 throw InputError{
                     fmt::format("it is not known how many chips of {} share its host memory",
                                 printable(c.name)),
                     "Add the memory's cost to its price per chip-hour."};
               }
               c.host_memory_gb = gb;
             });
  apply_each(all, overrides.usd_per_gb_hour, keep, &Configuration::usd_per_gb_hour,
             [](Configuration& c, double price) { c.usd_per_gb_hour = price; });
}

}  // namespace reprise
