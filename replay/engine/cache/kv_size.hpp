// How many bytes of KV memory a token takes.
#pragma once

#include <cstdint>
#include <string>

#include "base/files.hpp"

namespace reprise {

// For one copy of the cache, from a Hugging Face config.json or the folder that holds it.
// `kv_dtype` is "auto" for the type that the checkpoint asks for. Throws InputError unless every
// layer has full multi-head, grouped-query, multi-query or latent attention.
std::int64_t kv_bytes_per_token(const Path& config, const std::string& kv_dtype);

}  // namespace reprise
