// Results that a user names, which may be packed in archives.
#pragma once

#include <string>

#include "base/files.hpp"

namespace reprise {

// The folder or file in an archive, unpacked until the program ends. Any other path stands for
// itself. Throws InputError or RunError.
Path unpacked_input(const Path& named);

// `text` with each path inside such an archive as the user knows it.
std::string as_named(std::string text);

}  // namespace reprise
