#pragma once

#include "metrics/compare/comparison.hpp"

namespace reprise {

// Our own runs at the same concurrencies get a diff's verdict. Other curves are worse where their
// tokens/s per chip is more than `threshold` below the baseline's, beyond their noise. A later run
// that was left out fails too. Two inputs that hold the same names are judged name by name.
// Throws InputError if there is nothing to judge.
Gate judge_gate(const Comparison& comparison, double threshold);

}  // namespace reprise
