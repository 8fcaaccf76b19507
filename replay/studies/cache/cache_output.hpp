// A cache study for people and for scripts.
#pragma once

#include <string>

#include "metrics/page/page.hpp"
#include "replay/studies/cache/cache.hpp"

namespace reprise {

page::Page cache_page(const CacheQuestion& question, const CacheAnswer& answer);

// The page's words and tables, and a chart of characters.
std::string cache_screen(const CacheQuestion& question, const CacheAnswer& answer);

std::string cache_json(const CacheQuestion& question, const CacheAnswer& answer);

// The points of the JSON, one a row.
std::string cache_csv(const CacheQuestion& question, const CacheAnswer& answer);

}  // namespace reprise
