#include "base/yaml_tree.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "base/text.hpp"

namespace reprise {
namespace {

// Aliases can make a small file endless.
constexpr int kMostYamlValues = 20'000;
constexpr int kDeepestYaml = 16;

Where line_of(const Path& file, const YAML::Mark& mark) {
  return {file, static_cast<std::size_t>(mark.line + 1)};
}

YamlValue yaml_value(const YAML::Node& node, YamlValue value, int depth, int& budget) {
  if (--budget < 0 || depth > kDeepestYaml) {
    value.refuse("the file is too large or too deep", "Look for an alias that contains itself.");
  }
  const Path file = value.where.file;
  value.scalar = node.Scalar();
  if (node.IsSequence()) {
    value.kind = YamlValue::Kind::list;
    for (const auto& item : node) {
      value.children.push_back(
          yaml_value(item, {line_of(file, item.Mark()), value.key}, depth + 1, budget));
    }
  }
  if (!node.IsMap()) return value;
  value.kind = YamlValue::Kind::mapping;
  std::vector<YamlValue> merged;
  for (const auto& entry : node) {
    YamlValue child = yaml_value(
        entry.second, {line_of(file, entry.first.Mark()), entry.first.Scalar()}, depth + 1, budget);
    if (value.find(child.key) != nullptr) child.refuse("it is given twice", "Keep one.");
    (child.key == "<<" ? merged : value.children).push_back(std::move(child));
  }
  for (const YamlValue& merge : merged) {
    for (const YamlValue& source : merge.items()) {
      for (const YamlValue& entry : source.entries()) {
        if (value.find(entry.key) == nullptr) value.children.push_back(entry);
      }
    }
  }
  return value;
}

}  // namespace

const std::string& YamlValue::text() const {
  if (kind != Kind::scalar) {
    refuse("one value is needed here", "Put quotes around a value with brackets or braces.");
  }
  return scalar;
}

std::vector<YamlValue> YamlValue::items() const {
  return kind == Kind::list ? children : std::vector{*this};
}

std::vector<std::string> YamlValue::texts() const {
  std::vector<std::string> all;
  for (const YamlValue& item : items()) all.push_back(item.text());
  return all;
}

const std::vector<YamlValue>& YamlValue::entries(const std::vector<std::string>& keys) const {
  if (kind != Kind::mapping) refuse("a mapping is needed here", "Write \"key: value\" lines.");
  for (const YamlValue& child : children) {
    if (keys.empty() || std::find(keys.begin(), keys.end(), child.key) != keys.end()) continue;
    child.refuse("no such key here", fmt::format("The keys are {}.", fmt::join(keys, ", ")));
  }
  return children;
}

const YamlValue* YamlValue::find(const std::string& name) const {
  const auto found = std::find_if(children.begin(), children.end(),
                                  [&](const YamlValue& child) { return child.key == name; });
  return found == children.end() ? nullptr : &*found;
}

void YamlValue::refuse(const std::string& problem, const std::string& remedy) const {
  throw InputError{where, key.empty() ? problem : printable(key, 80) + ": " + problem, remedy};
}

YamlValue read_yaml_tree(const Path& file) {
  try {
    std::vector<YAML::Node> documents;
    for (const YAML::Node& document : YAML::LoadAll(read_file(file, std::size_t{1} << 20))) {
      if (!document.IsNull()) documents.push_back(document);
    }
    if (documents.size() != 1) {
      throw InputError{{file},
                       "not one YAML mapping: it is empty, or holds several documents",
                       "Write one document of \"key: value\" lines."};
    }
    int budget = kMostYamlValues;
    return yaml_value(documents.front(), {{file}}, 0, budget);
  } catch (const YAML::Exception& error) {
    throw InputError{line_of(file, error.mark), "not YAML: " + printable(error.msg),
                     "Check the quotes and brackets there, and indent with spaces."};
  }
}

}  // namespace reprise
