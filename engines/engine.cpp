#include "engines/engine.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "known_engines.inc"

namespace reprise {

KnownEngine REPRISE_ENGINES;

const std::vector<KnownEngine>& known_engines() {
  static const std::vector<KnownEngine> engines{REPRISE_ENGINES};
  return engines;
}

const KnownEngine* engine_owning(const std::string& owner) {
  const auto found = std::ranges::find(known_engines(), owner, &KnownEngine::owner);
  return owner.empty() || found == known_engines().end() ? nullptr : &*found;
}

std::string advice_for(const KnownEngine* engine, std::string Advice::*trouble) {
  std::string text;
  for (const KnownEngine& known : known_engines()) {
    const std::string& advice = known.advice.*trouble;
    const bool fits = engine == nullptr ? advice.starts_with("Start ") : engine == &known;
    if (fits && !advice.empty()) text += " " + advice;
  }
  return text;
}

std::string Speculation::length_text(double uncounted) const {
  return fmt::format("{:.6g}", acceptance_length - uncounted);
}

DraftCounts counted_drafts(const EngineSeries& in, double /*replies*/) {
  return {in.growth("spec_decode_num_drafts").value_or(0),
          in.growth("spec_decode_num_draft_tokens").value_or(0),
          in.growth("spec_decode_num_accepted_tokens").value_or(0)};
}

void read_counted_drafts(const EngineSeries& in, ServerFigures& out) {
  const DraftCounts counts = counted_drafts(in);
  out.acceptance_rate = divided(counts.accepted, counts.drafted);
  out.acceptance_length = divided(counts.steps + counts.accepted, counts.steps);
}

}  // namespace reprise
