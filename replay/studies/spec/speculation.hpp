// The speculation controls of an engine that the user names.
#pragma once

#include <string>

#include "engines/engine.hpp"

namespace reprise {

// "vllm, trtllm, ...".
std::string speculation_engines();

// Empty for a draft length of 0. Throws InputError for an unknown engine.
SpeculationControls speculation_controls(const Speculation& speculation);

// As one word of a POSIX shell.
std::string shell_word(const std::string& text);

}  // namespace reprise
