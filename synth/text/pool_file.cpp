// A saved pool: each array as its size and its bytes, then a hash of them all.
#include <fmt/core.h>
#include <xxhash.h>

#include <fstream>
#include <span>

#include "base/error.hpp"
#include "synth/text/pool_data.hpp"
#include "synth/text/rules.hpp"

namespace reprise {
namespace {

// Raise it with any change, other than to the rules, in what build_pool makes.
constexpr std::uint64_t kPoolVersion = 3;

template <class Data, class Visit>
void for_each_array(Data& data, Visit visit) {
  for (auto& spelled : data.spelled) {
    visit(spelled.bytes);
    visit(spelled.passages);
    visit(spelled.words);
  }
  visit(data.passages_of_length);
  visit(data.words_of_class);
  visit(data.marker_open);
  visit(data.marker_digits);
  visit(data.marker_close);
}

std::uint64_t pool_hash(const PoolData& data) {
  std::uint64_t hash = 0;
  for_each_array(data, [&](const auto& array) {
    hash = XXH3_64bits_withSeed(array.data(), std::span{array}.size_bytes(), hash);
  });
  return hash;
}

}  // namespace

Path saved_pool_path(const Tokenizer& tokenizer) {
  const std::string checksum = tokenizer.checksum();
  std::uint64_t key = XXH3_64bits_withSeed(checksum.data(), checksum.size(), kPoolVersion);
  for (const auto rules : text_rules()) key = XXH3_64bits_withSeed(rules.data(), rules.size(), key);
  return user_cache_folder() / "reprise" / fmt::format("text-{:016x}.pool", key);
}

std::optional<PoolData> load_pool(const Path& path) {
  constexpr std::uint64_t kLargestArray = 64 << 20;
  std::ifstream in{path, std::ios::binary};
  const auto read_number = [&] {
    std::uint64_t number = 0;
    in.read(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  };
  PoolData data;
  for_each_array(data, [&](auto& array) {
    const std::uint64_t size = read_number();
    if (size > kLargestArray / sizeof array[0]) in.setstate(std::ios::failbit);
    if (!in) return;
    array.resize(size);
    in.read(reinterpret_cast<char*>(array.data()), std::span{array}.size_bytes());
  });
  if (read_number() != pool_hash(data) || !in) return std::nullopt;
  return data;
}

void save_pool(const PoolData& data, const Path& path) {
  std::size_t size = sizeof(std::uint64_t);
  for_each_array(data, [&](const auto& array) {
    size += sizeof(std::uint64_t) + std::span{array}.size_bytes();
  });
  std::string content;
  content.reserve(size);
  const auto add_number = [&](std::uint64_t number) {
    content.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  for_each_array(data, [&](const auto& array) {
    add_number(array.size());
    content.append(reinterpret_cast<const char*>(array.data()), std::span{array}.size_bytes());
  });
  add_number(pool_hash(data));
  try {
    write_file(path, content);
  } catch (const RunError&) {
    // The next run builds the pool again.
  }
}

}  // namespace reprise
