#pragma once

#include "metrics/page/page.hpp"
#include "replay/studies/sweep/sweep_result.hpp"

namespace reprise {

page::Page sweep_page(const SweepResult& result);

}  // namespace reprise
