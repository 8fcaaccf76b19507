#include "synth/builtin_tokenizer.hpp"

#include <array>
#include <cstdint>

namespace reprise {
namespace {

enum ByteKind : std::uint8_t { kBlank, kNewline, kLower, kUpper, kDigit, kSign, kLead, kFollow };

constexpr ByteKind byte_kind(unsigned byte) {
  if (byte == ' ' || byte == '\t') return kBlank;
  if (byte == '\n' || byte == '\r') return kNewline;
  if (byte >= 'a' && byte <= 'z') return kLower;
  if (byte >= 'A' && byte <= 'Z') return kUpper;
  if (byte >= '0' && byte <= '9') return kDigit;
  if (byte >= 0xc0) return kLead;  // Of a UTF-8 sequence.
  return byte >= 0x80 ? kFollow : kSign;
}

constexpr bool starts_token(ByteKind before, ByteKind kind) {
  if (kind == kFollow) return false;
  if (before == kBlank) return kind == kNewline;
  if (before == kNewline) return kind != kNewline && kind != kBlank;
  if (before == kUpper && kind == kLower) return false;
  return kind != before;
}

struct ByteRule {
  std::uint8_t kind_bit = 0;
  std::uint8_t starts_after = 0;  // The bits of the kinds after which this byte starts a token.
};

constexpr auto kByteRules = [] {
  std::array<ByteRule, 256> rules{};
  for (unsigned byte = 0; byte < rules.size(); ++byte) {
    rules[byte].kind_bit = 1U << byte_kind(byte);
    for (unsigned before = kBlank; before <= kFollow; ++before) {
      if (starts_token(static_cast<ByteKind>(before), byte_kind(byte))) {
        rules[byte].starts_after |= 1U << before;
      }
    }
  }
  return rules;
}();

}  // namespace

void builtin_encode(std::string_view text, std::vector<TokenId>& ids) {
  constexpr std::size_t kSlice = 4096;
  std::array<TokenId, kSlice> found;
  std::uint32_t hash = 0;
  std::uint32_t length = 0;
  std::uint32_t before = 0;
  for (std::size_t at = 0; at < text.size(); at += kSlice) {
    std::size_t count = 0;
    // No branch depends on the text: token ends are too irregular to predict.
    for (const unsigned char byte : text.substr(at, kSlice)) {
      const ByteRule rule = kByteRules[byte];
      const std::uint32_t starts = ((rule.starts_after & before) != 0 ? 1U : 0U) | (length >> 4);
      found[count] = static_cast<TokenId>(hash >> 8);
      count += starts;
      const std::uint32_t keep = starts - 1;
      hash = ((hash & keep) + byte + 1) * 0x9e3779b1U;
      length = (length & keep) + 1;
      before = rule.kind_bit;
    }
    ids.insert(ids.end(), found.data(), found.data() + count);
  }
  if (!text.empty()) ids.push_back(static_cast<TokenId>(hash >> 8));
}

}  // namespace reprise
