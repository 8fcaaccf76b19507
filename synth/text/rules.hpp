// The rules of the synthetic text, in the notation of grammar.hpp. They are ASCII, so that no
// normalizer changes them.
//
// A document is of one KIND. Between any two of its lines there may be a seam, from KIND.seam or,
// deep in a function, KIND.call: a line that has room for a stamp. A seam reads LEAD@@PAD@@CLOSE.
// LEAD ends with a letter, and the stamp follows it. PAD names the rule for what may lengthen the
// line; its texts start with a space or a sign and end with a letter.
#pragma once

#include <array>
#include <string_view>

namespace reprise {

extern const std::string_view kWordRules;
extern const std::string_view kScriptRules;
extern const std::string_view kCompiledRules;
extern const std::string_view kOutputRules;
extern const std::string_view kProseRules;

inline std::array<std::string_view, 5> text_rules() {
  return {kWordRules, kScriptRules, kCompiledRules, kOutputRules, kProseRules};
}

}  // namespace reprise
