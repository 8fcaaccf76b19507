// A page without its charts: the answer, warnings, text, tables and heatmaps.
#pragma once

#include <string>

#include "metrics/page/page.hpp"

namespace reprise::page {

std::string to_terminal(const Page& page);
std::string to_markdown(const Page& page);

}  // namespace reprise::page
