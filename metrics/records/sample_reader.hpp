// Reads a run's records for their figures.
#pragma once

#include <functional>

#include "metrics/records/record_writer.hpp"
#include "metrics/records/sample.hpp"

namespace reprise {

// As read_records, of the run in `folder`. Some servers leave the cached count out when it is 0, so
// at a URL that ever gave one, a success without it has a sample with 0.
RecordsRead read_samples(const Path& folder,
                         const std::function<void(const Record&, const Sample&)>& each);

}  // namespace reprise
