#include "tools/cli/saved_result.hpp"

#include "metrics/compare/comparison_data.hpp"
#include "metrics/compare/comparison_page.hpp"
#include "metrics/page/plain.hpp"
#include "metrics/summary/run_page.hpp"
#include "replay/studies/cache/cache_output.hpp"
#include "replay/studies/cache/cache_saved.hpp"
#include "replay/studies/sweep/sweep_page.hpp"

namespace reprise {

std::optional<RebuiltResult> rebuild_result(const Path& folder) {
  const auto rebuilt = [&](const page::Page& shown, const std::string& json) {
    page::write(shown, folder);
    return RebuiltResult{page::to_terminal(shown), json};
  };
  if (exists(folder / kRunInfoFile)) return std::nullopt;
  if (exists(folder / kSweepFile)) {
    const SweepResult sweep = load_sweep(folder);
    for (const SweepSeries& series : sweep.series) {
      for (const SweepPoint& point : series.points)
        write_run_page(folder / point.folder, point.summary);
    }
    return rebuilt(sweep_page(sweep), sweep_json(sweep));
  }
  if (exists(folder / kComparisonFile)) {
    return rebuilt(comparison_page(load_comparison(folder)), read_file(folder / kComparisonFile));
  }
  if (!exists(folder / kCacheAnswerFile)) return std::nullopt;
  const auto [question, answer] = load_cache_study(folder);
  return rebuilt(cache_page(question, answer), cache_json(question, answer));
}

}  // namespace reprise
