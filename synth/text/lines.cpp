#include "synth/text/lines.hpp"

#include <fmt/core.h>

#include <cstdint>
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

enum class View : std::uint8_t { plain, numbered, diff };

// How a tool shows a source file. Its header goes first.
View open_source_file(Grammar& grammar, const std::string& kind, Random& random,
                      const TakeLine& take) {
  const View view = random.chance(0.5)   ? View::numbered
                    : random.chance(0.4) ? View::diff
                                         : View::plain;
  const std::string path = grammar.expand(kind + ".path");
  std::string header = grammar.expand(view == View::diff ? "diff.header" : "file.header");
  for (auto at = header.find("PATH"); at != std::string::npos;
       at = header.find("PATH", at + path.size())) {
    header.replace(at, 4, path);
  }
  for (const auto& line : split(header, '\n')) take(make_seam(grammar, "prose.seam", "\n"), line);
  return view;
}

// Returns the number of lines.
std::size_t make_document(Grammar& grammar, Random& random, const TakeLine& take) {
  grammar.forget();
  const std::string kind = grammar.expand("kind");
  const std::string seam_rule = kind + ".seam";
  const std::string call_rule = kind + ".call";
  const bool is_code = grammar.has(call_rule);
  const View view = is_code ? open_source_file(grammar, kind, random, take) : View::plain;
  std::vector<std::string> lines = split(grammar.expand(kind), '\n');
  std::string margin;
  std::size_t number = 0;
  for (std::string& line : lines) {
    line.erase(line.find_last_not_of(" \t") + 1);
    if (view == View::numbered) {
      // The seam ends the line before, since a line of its own would upset the numbers.
      take(make_seam(grammar, seam_rule, "  "), fmt::format("{:6}\t{}", ++number, line));
      continue;
    }
    if (view == View::diff) margin = next_diff_mark(margin, random);
    const bool call = is_code && inside_function(line) && random.chance(0.5);
    take(make_seam(grammar, call ? call_rule : seam_rule,
                   '\n' + margin + std::string{indentation(line)}),
         margin + line);
  }
  return lines.size();
}

}  // namespace

void make_lines(Grammar& grammar, std::size_t count, const TakeLine& take) {
  Random random{1};
  for (std::size_t made = 0; made < count;) made += make_document(grammar, random, take);
}

}  // namespace reprise
