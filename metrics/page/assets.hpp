// The files that the build embeds in every page.
#pragma once

#include <string_view>

namespace reprise::page {

std::string_view chart_library();
std::string_view script();
std::string_view style_sheet();

}  // namespace reprise::page
