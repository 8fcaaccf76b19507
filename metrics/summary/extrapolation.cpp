#include "metrics/summary/extrapolation.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"

namespace reprise {

void warn_of_extrapolation(Summary& summary) {
  constexpr double kFarOutside = 1.5;
  const auto key = [&](std::string_view name) { return engine_number(summary.run.settings, name); };
  const auto warn = [&](const std::string& text) {
    summary.warnings.insert(summary.warnings.begin(), text);
  };
  const double batch =
      summary.server.running.value_or(GaugeRange{}).mean / std::max(key("workers"), 1.0);
  if (const double fitted = key("fitted_batch"); fitted > 0 && batch > kFarOutside * fitted) {
    warn(fmt::format(
        "This is far outside what was fitted: {} requests ran at once on a worker, and at most {} "
        "in the measurements. Calibrate on a larger load too.",
        with_commas(batch), with_commas(fitted)));
  }
  const Distribution* prompts = summary.metric("input_sequence_length");
  if (const double fitted = key("fitted_context");
      fitted > 0 && prompts != nullptr && prompts->p(75) > kFarOutside * fitted) {
    warn(fmt::format(
        "This is far outside what was fitted: a quarter of the prompts had {} tokens or more, and "
        "the longest measured one {}. Calibrate on longer prompts too.",
        with_commas(prompts->p(75)), with_commas(fitted)));
  }
  if (const double miss = key("fitted_miss"); miss > 0) {
    warn(
        fmt::format("The engine's profile missed a figure of the measurements that it was fitted "
                    "to by {:.0f}%. The notes of its calibration say which.",
                    100 * miss));
  }
  if (const double error = key("estimate_error"); error > 0) warn(estimate_text(error));
}

std::string estimate_text(double error) {
  return fmt::format(
      "The engine's costs are an estimate from data sheets. On published results with prompts of "
      "up to 8,192 tokens, such estimates miss the time per token by {:.0f}% on average, and "
      "the TTFT by far more.",
      100 * error);
}

}  // namespace reprise
