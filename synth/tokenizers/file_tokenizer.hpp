#pragma once

#include <memory>

#include "base/files.hpp"
#include "synth/tokenizer.hpp"

namespace reprise {

// Any format, told from the content. The file is parsed by the first encode(), which a saved pool
// spares, so that too may throw InputError.
std::unique_ptr<Tokenizer> file_tokenizer(const Path& path);

}  // namespace reprise
