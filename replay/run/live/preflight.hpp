// Checks before the load starts. What would spoil the whole run throws, with the remedy; what
// only limits the result becomes a note of the server.
#pragma once

#include <cstddef>

#include "replay/run/live/requests.hpp"
#include "replay/run/workload/workload.hpp"

namespace reprise {

// Raises the limit on open files as far as it goes.
void reserve_descriptors(std::size_t lanes);

void check_context(const Corpus& corpus, const WorkloadSettings& workload, Server& server);

// Sends up to three small requests to each URL.
void probe_server(const RequestMaker& requests, Server& server);

}  // namespace reprise
