// Quantities as people type them. Each parser throws InputError; none takes a negative value.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.hpp"

namespace reprise {

double parse_number(std::string_view text);

// 0.05 or 5%.
double parse_fraction(std::string_view text);

// 90 (seconds), 250ms, 90s, 30m, 1h30m.
Duration parse_duration(std::string_view text);

// 4096, 256k, 3M, 80GB. k, M, G and T are powers of 1000; Ki, Mi, Gi and Ti of 1024.
std::int64_t parse_count(std::string_view text);
// Whether such a count ends in a unit of bytes, as 80GB does.
bool is_in_bytes(std::string_view text);

}  // namespace reprise
