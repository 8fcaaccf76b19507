#include "traces/format.hpp"

#include <fmt/core.h>

#include "base/progress.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

void add_to_tally(ReadReport::Tallies& tallies, std::string_view cause, const Where& at,
                  std::size_t count) {
  if (count == 0) return;
  auto found = tallies.find(cause);
  if (found == tallies.end()) found = tallies.emplace(cause, ReadReport::Tally{0, at}).first;
  found->second.count += count;
}

}  // namespace

void ReadReport::skip(std::string_view cause, const Where& at, std::size_t count) {
  add_to_tally(skipped, cause, at, count);
}

void ReadReport::repair(std::string_view cause, const Where& at, std::size_t count) {
  add_to_tally(repaired, cause, at, count);
}

std::vector<std::string> ReadReport::lines() const {
  std::vector<std::string> all;
  const auto describe = [&all](std::string_view verb, const Tallies& tallies) {
    for (const auto& [cause, tally] : tallies) {
      all.push_back(fmt::format("{} {}: {} ({}at {})", verb, cause,
                                with_commas(static_cast<double>(tally.count)),
                                tally.count > 1 ? "first " : "", printable(tally.first.text())));
    }
  };
  describe("Skipped", skipped);
  describe("Repaired", repaired);
  all.insert(all.end(), notes.begin(), notes.end());
  for (const std::string& warning : warnings) all.push_back("Warning: " + warning);
  return all;
}

void ReadReport::note_lines() const {
  for (const std::string& line : lines()) note(line);
}

}  // namespace reprise
