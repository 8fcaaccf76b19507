// Numbers by text, for hundreds of thousands of short texts. Only a text's 64-bit hash is kept,
// which makes the table several times smaller and faster than a map of strings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace reprise {

class TextTable {
 public:
  // A key is a text together with a `variant`.
  void set(std::string_view text, std::uint32_t value, std::uint64_t variant = 0);
  std::optional<std::uint32_t> find(std::string_view text, std::uint64_t variant = 0) const;
  std::size_t size() const { return size_; }

 private:
  struct [[gnu::packed]] Slot {
    std::uint64_t hash = 0;  // 0: free.
    std::uint32_t value = 0;
  };
  std::size_t place(std::uint64_t hash) const;

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t size_ = 0;
};

}  // namespace reprise
