// The records that the ranks of an MPI run keep in files of their own.
#pragma once

#include <cstddef>

#include "base/files.hpp"

namespace reprise {

// Appends to profile_export.jsonl the requests of each profile_export.rankN.jsonl that it lacks,
// and returns how many. Throws InputError, or RunError if a run is still writing the file.
std::size_t merge_rank_records(const Path& folder);

}  // namespace reprise
