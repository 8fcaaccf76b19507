// Whole small files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

namespace reprise {

using Path = std::filesystem::path;

// A user's file as UTF-8: decompressed, out of an archive of one file, without a byte-order mark.
// Throws InputError if the file cannot be read or holds more than `limit` bytes.
std::string read_file(const Path& path, std::size_t limit = std::size_t{1} << 30);

// Makes missing folders. Readers see the old content or the new, never a part. Throws RunError.
void write_file(const Path& path, std::string_view content);

// For what can be made again: $XDG_CACHE_HOME, else ~/.cache.
Path user_cache_folder();

// Empty if the variable is not set.
std::string environment(const char* name);

}  // namespace reprise
