// What the fuzzers share. An input's first byte picks the parser, and the rest is its text.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "base/files.hpp"

namespace reprise {

// Each fuzzer defines it. Anything thrown but an InputError is a finding.
void fuzz(unsigned variant, std::string_view text);

inline void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", rule);
  std::abort();
}

// In this process's own folder below TMPDIR, which tools/fuzz removes.
inline Path scratch_file(const char* name, std::string_view content) {
  static const Path folder = [] {
    Path made = std::filesystem::temp_directory_path() / ("fuzz-" + std::to_string(getpid()));
    std::filesystem::create_directories(made);
    return made;
  }();
  std::ofstream{folder / name, std::ios::binary} << content;
  return folder / name;
}

}  // namespace reprise

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  try {
    // Seeds begin with a digit.
    reprise::fuzz(data[0] % 16U, {reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const reprise::InputError&) {
  }
  return 0;
}
