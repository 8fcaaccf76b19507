// A cache study in a folder: its page, and all that the page is made from.
#pragma once

#include <utility>

#include "replay/studies/cache/cache.hpp"

namespace reprise {

inline constexpr const char* kCacheAnswerFile = "cache_answer.json";

// Returns the page's path: report.html, or cache.html beside the page of a run. Throws RunError.
Path save_cache_study(const CacheStudySettings& settings, const CacheStudyResult& result,
                      const Path& folder);

// Of the settings, only what shows in the output. Throws InputError.
std::pair<CacheStudySettings, CacheStudyResult> load_cache_study(const Path& folder);

}  // namespace reprise
