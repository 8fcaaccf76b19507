// `reprise serve`. Its routes, metrics and errors are vLLM's.
#include "engines/engine.hpp"

namespace reprise {

KnownEngine simulated_engine() {
  return {
      .name = "the simulated engine",
      .flag_names = {"reprise"},
      .speculate = [](const Speculation& s) {
        return SpeculationControls{.arguments = {"--draft-length", std::to_string(s.draft_length),
                                                 "--acceptance-length", s.length_text()}};
      }};
}

}  // namespace reprise
