#include "synth/text/lines.hpp"

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace reprise {
namespace {

std::string_view indentation(std::string_view line) {
  return line.substr(0, line.find_first_not_of(" \t"));
}

// Whether a statement may go before this line.
bool inside_function(std::string_view line) {
  const std::string_view indent = indentation(line);
  line.remove_prefix(indent.size());
  const bool continues = line.starts_with('}') || line.starts_with('.') || line.starts_with("el") ||
                         line.starts_with("except") || line.starts_with("case") ||
                         line.ends_with(',');
  return !continues && (indent.size() >= 8 || indent.starts_with("\t\t"));
}

Seam make_seam(Grammar& grammar, const std::string& rule, const std::string& margin) {
  const std::string text = grammar.expand(rule);
  const std::size_t first = text.find("@@");
  const std::size_t second = text.rfind("@@");
  return {margin + text.substr(0, first), text.substr(first + 2, second - first - 2),
          text.substr(second + 2)};
}

// The first column of a diff, whose marks come in runs.
std::string next_diff_mark(const std::string& mark, Random& random) {
  if (!mark.empty() && random.chance(0.7)) return mark;
  return mark == "-" ? "+" : std::string{"  -+"[random.below(4)]};
}

}  // namespace

void make_lines(Grammar& grammar, std::size_t count,
                const std::function<void(const Seam&, const std::string&)>& take) {
  Random random{1};
  for (std::size_t made = 0; made < count;) {
    grammar.forget();
    const std::string kind = grammar.expand("kind");
    const bool is_code = grammar.has(kind + ".call");
    const bool is_diff = is_code && random.chance(0.2);
    if (is_code) {
      const std::string path = grammar.expand(kind + ".path");
      std::string header = grammar.expand(is_diff ? "diff.header" : "file.header");
      for (auto at = header.find("PATH"); at != std::string::npos; at = header.find("PATH", at)) {
        header.replace(at, 4, path);
      }
      for (const auto& line : split(header, '\n')) take(make_seam(grammar, "prose.seam", ""), line);
    }
    std::string mark;
    for (std::string& line : split(grammar.expand(kind), '\n')) {
      line.erase(line.find_last_not_of(" \t") + 1);
      if (is_diff) mark = next_diff_mark(mark, random);
      const bool call = is_code && inside_function(line) && random.chance(0.5);
      const std::string margin = mark + std::string{indentation(line)};
      take(make_seam(grammar, kind + (call ? ".call" : ".seam"), margin), mark + line);
      ++made;
    }
  }
}

}  // namespace reprise
