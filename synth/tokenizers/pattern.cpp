#include "synth/tokenizers/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <cctype>

#include "base/text.hpp"
#include "synth/tokenizers/formats.hpp"

namespace reprise {
namespace {

UnsupportedTokenizer unsupported_pattern(std::string_view source) {
  return UnsupportedTokenizer{"the split pattern is not supported: " + printable(source, 120)};
}

// Rewrites [A&&[^B]], and refuses what else PCRE2 would silently read in another way: other
// nested classes, and {1,3}+, which is a repetition and not possessive.
std::string in_pcre2_syntax(std::string_view source) {
  constexpr auto kOutside = std::string::npos;
  std::string out;
  std::size_t class_start = kOutside;
  for (std::size_t at = 0; at < source.size(); ++at) {
    const std::string_view rest = source.substr(at);
    const bool inside = class_start != kOutside;
    if (rest.front() == '\\') {
      out += source.substr(at++, 2);
    } else if (inside && rest.starts_with("&&[^") && rest.find(']') == rest.find("]]") &&
               rest.find(']') != kOutside) {
      const std::size_t end = rest.find("]]");
      out.insert(class_start, "(?:(?![" + std::string{rest.substr(4, end - 4)} + "])");
      out += "])";
      class_start = kOutside;
      at += end + 1;
    } else if (inside ? rest.front() == '[' || rest.starts_with("&&")
                      : std::isdigit(static_cast<unsigned char>(rest.front())) != 0 &&
                            rest.substr(1).starts_with("}+")) {
      throw unsupported_pattern(source);
    } else {
      if (rest.front() == '[') class_start = out.size();
      if (rest.front() == ']') class_start = kOutside;
      out += rest.front();
    }
  }
  return out;
}

}  // namespace

struct Pattern::Compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

Pattern Pattern::regex(std::string_view source) {
  return {in_pcre2_syntax(source), PCRE2_MATCH_INVALID_UTF | PCRE2_UCP | PCRE2_MULTILINE};
}

Pattern Pattern::literal(std::string_view text) { return {std::string{text}, PCRE2_LITERAL}; }

Pattern::Pattern(const std::string& source, unsigned options)
    : compiled_{std::make_shared<Compiled>()} {
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled_->code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                      options, &error, &offset, nullptr));
  if (!compiled_->code) throw unsupported_pattern(source);
  pcre2_jit_compile(compiled_->code.get(), PCRE2_JIT_COMPLETE);
}

std::vector<Pattern::Part> Pattern::parts(std::string_view text) const {
  std::vector<Part> parts;
  const PCRE2_SIZE* found = pcre2_get_ovector_pointer(compiled_->match.get());
  std::size_t at = 0;
  while (at < text.size()) {
    const int result =
        pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                    at, PCRE2_NOTEMPTY, compiled_->match.get(), nullptr);
    if (result == PCRE2_ERROR_NOMATCH) break;
    if (result < 0) throw UnsupportedTokenizer{"its split pattern takes too long to match"};
    if (found[0] > at) parts.push_back({text.substr(at, found[0] - at), false});
    parts.push_back({text.substr(found[0], found[1] - found[0]), true});
    at = found[1];
  }
  if (at < text.size()) parts.push_back({text.substr(at), false});
  return parts;
}

}  // namespace reprise
