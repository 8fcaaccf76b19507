// A verdict for people and for scripts.
#pragma once

#include <string>

#include "base/json.hpp"
#include "metrics/diff/diff.hpp"
#include "metrics/page/page.hpp"

namespace reprise {

// Such as "TTFT is 31% worse, all of it in prompts that missed the cache."
std::string finding_text(const PointDiff& point, double threshold);

// That of the point which decides, with its name if there are several.
std::string diff_finding(const Diff& diff);

// The verdict and that finding.
std::string diff_answer(const Diff& diff);

page::Page diff_page(const Diff& diff);
Json diff_json(const Diff& diff);
std::string diff_json_text(const Diff& diff);

// Writes diff.json, diff.md and the page, and returns the page's path. Throws RunError.
Path save_diff(const Diff& diff, const Path& folder);

}  // namespace reprise
