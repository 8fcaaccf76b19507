// Expands the rules from which all text is made.
//
//   =name        opens a rule; each following line is one alternative
//   ==name       the same, with each word one alternative
//   |text        continues the alternative above on a new line
//   ~name~       expands a rule, keeping the line's indentation; ~Name~ and ~NAME~ change the case
//   ~name*2-5~   two to five times, a line each
//   ~name#a~     the same text each time until ~!~; with a capital, ~name#A~, until forget()
//   ~a|b|c~      one of these     ~1..99~  a number     ~%7~  seven hex digits
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/random.hpp"

namespace reprise {

class Grammar {
 public:
  // The sources must outlive it. Throws std::logic_error if a rule is used but not defined.
  explicit Grammar(std::span<const std::string_view> sources);

  bool has(const std::string& rule) const { return numbers_.contains(rule); }
  std::string expand(const std::string& rule);
  std::vector<std::string> alternatives(const std::string& rule);
  void forget();

 private:
  enum class Kind : std::uint8_t { literal, newline, rule, number, hex, new_scope };
  enum class Case : std::uint8_t { keep, title, upper };
  struct Item {
    Kind kind = Kind::literal;
    std::string_view text;
    std::size_t rule = 0;
    std::uint64_t least = 1;
    std::uint64_t most = 1;
    Case letters = Case::keep;
    std::string* memory = nullptr;
  };
  using Alternative = std::vector<Item>;

  std::size_t number_of(const std::string& rule);
  void parse(std::string_view source);
  Alternative parse_line(std::string_view line);
  Item parse_reference(std::string_view text);

  void emit(const Alternative& alternative, int depth);
  void emit_rule(const Item& item, int depth);
  void break_line(std::size_t indented_like);
  std::uint64_t draw(const Item& item);

  std::map<std::string, std::size_t> numbers_;
  std::vector<std::vector<Alternative>> rules_;
  std::map<std::string, std::string> scope_memory_;
  std::map<std::string, std::string> document_memory_;
  Random random_{0};
  std::string out_;
  std::size_t line_start_ = 0;
};

}  // namespace reprise
