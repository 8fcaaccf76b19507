// A cache study for people and for scripts.
#pragma once

#include <string>

#include "metrics/page/page.hpp"
#include "replay/studies/cache/cache.hpp"

namespace reprise {

page::Page cache_page(const CacheStudySettings& settings, const CacheStudyResult& result);

// The page's words and tables, and a chart of characters.
std::string cache_screen(const CacheStudySettings& settings, const CacheStudyResult& result);

std::string cache_json(const CacheStudySettings& settings, const CacheStudyResult& result);

// The points of the JSON, one a row.
std::string cache_csv(const CacheStudySettings& settings, const CacheStudyResult& result);

}  // namespace reprise
