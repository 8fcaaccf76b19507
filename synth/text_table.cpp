#include "synth/text_table.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "base/random.hpp"

namespace reprise {
namespace {

std::uint64_t table_hash(std::string_view text, std::uint64_t variant) {
  return std::max<std::uint64_t>(1, XXH3_64bits(text.data(), text.size()) + variant * kGoldenGamma);
}

}  // namespace

std::size_t TextTable::place(std::uint64_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  std::size_t at = hash & mask;
  while (slots_[at].hash != hash && slots_[at].hash != 0) at = (at + 1) & mask;
  return at;
}

void TextTable::set(std::string_view text, std::uint32_t value, std::uint64_t variant) {
  if (size_ * 3 >= slots_.size() * 2) {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (slot.hash != 0) slots_[place(slot.hash)] = slot;
    }
  }
  const std::uint64_t hash = table_hash(text, variant);
  Slot& slot = slots_[place(hash)];
  if (slot.hash == 0) ++size_;
  slot = {hash, value};
}

std::optional<std::uint32_t> TextTable::find(std::string_view text, std::uint64_t variant) const {
  const Slot& slot = slots_[place(table_hash(text, variant))];
  if (slot.hash == 0) return std::nullopt;
  return std::uint32_t{slot.value};
}

}  // namespace reprise
