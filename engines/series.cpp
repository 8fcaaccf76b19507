#include "engines/series.hpp"

#include <cstdlib>
#include <set>

#include "base/statistics.hpp"

namespace reprise {
namespace {

// A worker with an id of its own is the same at whichever URL it is read.
std::string worker_of(const SeriesHistory& one) {
  const std::string id = one.series.label("worker_id") + one.series.label("WorkerId");
  return id.size() >= 8 ? id : one.url + ' ' + id;
}

// A series without what tells it from its copies or its total, and its place among those.
std::pair<Series, std::vector<long>> group_and_rank(Series series, const SeriesNaming& naming) {
  series.name = std::string{naming.own_name(series.name)};
  std::vector<long> rank;
  for (const std::string& label : naming.rank_labels) {
    rank.push_back(std::strtol(series.label(label).c_str(), nullptr, 10));
    series.labels.erase(label);
  }
  if (series.kind == SeriesKind::gauge) {
    rank.push_back(series.label(naming.total_label).empty() ? 0 : 1);
    series.labels.erase(naming.total_label);
  }
  return {std::move(series), std::move(rank)};
}

}  // namespace

WorkerRole role_named(std::string_view word) {
  if (word == "prefill") return WorkerRole::prefill;
  return word == "decode" ? WorkerRole::decode : WorkerRole::both;
}

std::string_view SeriesNaming::own_name(std::string_view name) const {
  for (const std::string& prefix : prefixes) {
    if (name.starts_with(prefix) && name.find_first_of(":_", prefix.size()) == prefix.size()) {
      return name.substr(prefix.size() + 1);
    }
  }
  return {};
}

std::optional<double> divided(std::optional<double> part, std::optional<double> whole) {
  return part && whole ? ratio(*part, *whole) : std::nullopt;
}

EngineSeries::EngineSeries(const std::vector<SeriesHistory>& all, const SeriesNaming& naming) {
  // Groups span URLs, because the ranks of one worker may span hosts.
  std::map<Series, std::map<std::vector<long>, std::vector<const SeriesHistory*>>> groups;
  for (const SeriesHistory& one : all) {
    if (naming.own_name(one.series.name).empty()) continue;
    auto [group, rank] = group_and_rank(one.series, naming);
    groups[std::move(group)][std::move(rank)].push_back(&one);
    end_slice_ = one.slices.size();
  }
  std::map<std::string_view, std::vector<const SeriesHistory*>> by_name;
  for (const auto& [group, ranks] : groups) {
    std::set<std::pair<std::string, std::string>> taken;
    for (const SeriesHistory* one : ranks.begin()->second) {
      auto& kept = by_name[naming.own_name(one->series.name)];
      if (one->whole.count > 0 &&
          taken.emplace(worker_of(*one), one->series.label(naming.total_label)).second) {
        kept.push_back(one);
      }
    }
  }
  by_name_ = std::make_shared<decltype(by_name)>(std::move(by_name));
}

EngineSeries EngineSeries::in_slice(std::size_t slice) const {
  EngineSeries view = *this;
  view.slice_ = view.first_slice_ = slice;
  view.end_slice_ = slice + 1;
  return view;
}

EngineSeries EngineSeries::only(WorkerRole role) const {
  EngineSeries view = *this;
  view.only_ = role;
  return view;
}

EngineSeries EngineSeries::prefilling() const {
  EngineSeries view = *this;
  view.without_decode_ = true;
  return view;
}

template <class Visit>
void EngineSeries::each(std::string_view name, bool gauge, std::optional<std::size_t> slice,
                        const Visit& visit) const {
  const auto found = by_name_->find(name);
  if (found == by_name_->end()) return;
  for (const SeriesHistory* one : found->second) {
    const SeriesKind kind = one->series.kind;
    if (kind == SeriesKind::count || (kind == SeriesKind::gauge) != gauge) continue;
    if (one->role != only_.value_or(one->role)) continue;
    if (without_decode_ && one->role == WorkerRole::decode) continue;
    const Tally& tally = slice ? one->slices[*slice] : one->whole;
    if (tally.count > 0) visit(*one, tally);
  }
}

std::optional<double> EngineSeries::growth(std::string_view name, const char* label,
                                           std::string_view value) const {
  std::optional<double> sum;
  each(name, false, slice_, [&](const SeriesHistory& one, const Tally& tally) {
    if (label == nullptr || one.series.label(label) == value) sum = sum.value_or(0) + tally.sum;
  });
  return sum;
}

std::optional<double> EngineSeries::mean(std::string_view name, double least) const {
  Tally all;
  for (std::size_t i = first_slice_; i < end_slice_; ++i) {
    each(name, true, i, [&](const SeriesHistory&, const Tally& tally) {
      if (tally.min < least) return;
      all.count += tally.count;
      all.sum += tally.sum;
    });
  }
  return ratio(all.sum, static_cast<double>(all.count));
}

std::optional<GaugeRange> EngineSeries::range(const std::vector<std::string_view>& names,
                                              bool summed) const {
  double sum = 0;
  double weight = 0;
  double max = 0;
  for (std::size_t i = first_slice_; i < end_slice_; ++i) {
    double joined = 0;
    double samples = 0;
    for (const std::string_view name : names) {
      each(name, true, i, [&](const SeriesHistory&, const Tally& tally) {
        joined = summed ? joined + tally.mean() : std::max(joined, tally.mean());
        samples = std::max(samples, static_cast<double>(tally.count));
        max = std::max({max, joined, tally.max});
      });
    }
    sum += joined * samples;
    weight += samples;
  }
  return weight > 0 ? std::optional{GaugeRange{sum / weight, max}} : std::nullopt;
}

std::optional<GaugeRange> EngineSeries::total(const std::vector<std::string_view>& names) const {
  return range(names, true);
}

std::optional<GaugeRange> EngineSeries::usage(std::string_view name) const {
  double scale = 1;
  each(name, true, std::nullopt, [&](const SeriesHistory&, const Tally& tally) {
    if (tally.max > 1.5) scale = 100;
  });
  const auto used = range({name}, false);
  return used ? std::optional{GaugeRange{used->mean / scale, used->max / scale}} : std::nullopt;
}

std::size_t EngineSeries::distinct(std::string_view name, const char* label) const {
  std::set<std::string> values;
  each(name, true, std::nullopt,
       [&](const SeriesHistory& one, const Tally&) { values.insert(one.series.label(label)); });
  return values.size();
}

std::size_t EngineSeries::workers() const {
  std::size_t most = 0;
  for (const auto& entry : *by_name_) {
    std::set<std::pair<std::string, WorkerRole>> found;
    each(entry.first, true, std::nullopt,
         [&](const SeriesHistory& one, const Tally&) { found.emplace(worker_of(one), one.role); });
    most = std::max(most, found.size());
  }
  return most;
}

}  // namespace reprise
