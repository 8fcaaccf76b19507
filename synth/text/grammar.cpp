#include "synth/text/grammar.hpp"

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <utility>

#include "base/text.hpp"

namespace reprise {
namespace {

// Below this depth a repeated rule takes its first alternative, which must not be recursive.
constexpr int kDeepestChoice = 5;

// Removes and returns what precedes the first `separator`.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view front = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), front.size() + 1));
  return front;
}

std::uint64_t rule_number(std::string_view digits) { return std::stoull(std::string{digits}); }

}  // namespace

Grammar::Grammar(std::span<const std::string_view> sources) {
  for (const std::string_view source : sources) parse(source);
  for (const auto& [name, number] : numbers_) {
    if (rules_[number].empty()) throw std::logic_error{"the text rule " + name + " is missing"};
  }
}

std::size_t Grammar::number_of(const std::string& rule) {
  const auto [at, added] = numbers_.try_emplace(rule, rules_.size());
  if (added) rules_.emplace_back();
  return at->second;
}

void Grammar::parse(std::string_view source) {
  std::size_t rule = 0;
  bool words = false;
  while (!source.empty()) {
    std::string_view line = take_until(source, '\n');
    if (line.empty()) continue;
    if (line.front() == '=') {
      words = line.starts_with("==");
      rule = number_of(std::string{line.substr(words ? 2 : 1)});
    } else if (words) {
      while (!line.empty()) rules_[rule].push_back({{.text = take_until(line, ' ')}});
    } else if (line.front() == '|') {
      const Alternative more = parse_line(line.substr(1));
      Alternative& open = rules_[rule].back();
      open.push_back({.kind = Kind::newline});
      open.insert(open.end(), more.begin(), more.end());
    } else {
      Alternative alternative = parse_line(line);  // This may move rules_.
      rules_[rule].push_back(std::move(alternative));
    }
  }
}

Grammar::Alternative Grammar::parse_line(std::string_view line) {
  Alternative items;
  while (!line.empty()) {
    if (const auto text = take_until(line, '~'); !text.empty()) items.push_back({.text = text});
    if (!line.empty()) items.push_back(parse_reference(take_until(line, '~')));
  }
  return items;
}

Grammar::Item Grammar::parse_reference(std::string_view text) {
  constexpr auto kNone = std::string_view::npos;
  if (text == "!") return {.kind = Kind::new_scope};
  if (text.find('|') != kNone) {
    const std::size_t rule = number_of(std::string{text});
    if (rules_[rule].empty()) {
      for (auto left = std::count(text.begin(), text.end(), '|'); left >= 0; --left) {
        rules_[rule].push_back({{.text = take_until(text, '|')}});
      }
    }
    return {.kind = Kind::rule, .rule = rule};
  }
  if (text.front() == '%') return {.kind = Kind::hex, .most = rule_number(text.substr(1))};
  if (const auto dots = text.find(".."); dots != kNone) {
    return {.kind = Kind::number,
            .least = rule_number(text),
            .most = rule_number(text.substr(dots + 2))};
  }

  const std::string_view name = text.substr(0, text.find_first_of("*#"));
  const std::string lower = lower_case(name);
  Item item{.kind = Kind::rule, .rule = number_of(lower)};
  if (name != lower) item.letters = name.back() == lower.back() ? Case::title : Case::upper;
  text.remove_prefix(name.size());
  if (text.starts_with('*')) {
    item.least = rule_number(take_until(text, '-').substr(1));
    item.most = rule_number(text);
  } else if (text.starts_with('#')) {
    auto& memory = std::isupper(text[1]) != 0 ? document_memory_ : scope_memory_;
    item.memory = &memory[lower + text[1]];
  }
  return item;
}

std::string Grammar::expand(const std::string& rule) {
  out_.clear();
  line_start_ = 0;
  emit_rule({.kind = Kind::rule, .rule = numbers_.at(rule)}, 0);
  return out_;
}

std::vector<std::string> Grammar::alternatives(const std::string& rule) {
  std::vector<std::string> texts;
  for (const Alternative& alternative : rules_[numbers_.at(rule)]) {
    out_.clear();
    line_start_ = 0;
    emit(alternative, 0);
    texts.push_back(out_);
  }
  return texts;
}

void Grammar::forget() {
  for (auto& entry : document_memory_) entry.second.clear();
  for (auto& entry : scope_memory_) entry.second.clear();
}

std::uint64_t Grammar::draw(const Item& item) {
  return item.least + random_.below(item.most - item.least + 1);
}

void Grammar::break_line(std::size_t indented_like) {
  const std::size_t end = std::min(out_.find_first_not_of(" \t", indented_like), out_.size());
  out_ += '\n';
  line_start_ = out_.size();
  out_.append(out_, indented_like, end - indented_like);
}

void Grammar::emit(const Alternative& alternative, int depth) {
  const std::size_t first_line = line_start_;
  for (const Item& item : alternative) {
    switch (item.kind) {
      case Kind::literal:
        out_ += item.text;
        break;
      case Kind::newline:
        break_line(first_line);
        break;
      case Kind::rule:
        emit_rule(item, depth + 1);
        break;
      case Kind::number:
        out_ += std::to_string(draw(item));
        break;
      case Kind::hex:
        for (auto left = item.most; left > 0; --left) out_ += "0123456789abcdef"[random_.below(16)];
        break;
      case Kind::new_scope:
        for (auto& entry : scope_memory_) entry.second.clear();
        break;
    }
  }
}

void Grammar::emit_rule(const Item& item, int depth) {
  const std::size_t begin = out_.size();
  const std::size_t first_line = line_start_;
  if (item.memory != nullptr && !item.memory->empty()) {
    out_ += *item.memory;
  } else {
    const auto& choices = rules_[item.rule];
    const bool too_deep = depth > kDeepestChoice && item.most > 1;
    for (auto left = draw(item); left > 0; --left) {
      emit(choices[too_deep ? 0 : random_.below(choices.size())], depth);
      if (left > 1) break_line(first_line);
    }
    if (item.memory != nullptr) item.memory->assign(out_, begin);
  }
  if (item.letters == Case::keep) return;
  const std::size_t end = item.letters == Case::title ? begin + 1 : out_.size();
  for (std::size_t at = begin; at < end; ++at) out_[at] = static_cast<char>(std::toupper(out_[at]));
}

}  // namespace reprise
