// Progress and notes go to standard error, so that standard output holds only the result.
#pragma once

#include <string_view>

namespace reprise {

bool progress_on_terminal();

// Replaces the previous progress line on a terminal, and is a plain line in a log.
void show_progress(std::string_view line);

// A line that stays.
void note(std::string_view line);

// Erases the progress line, before other output.
void end_progress();

}  // namespace reprise
