#include "replay/studies/spec/acceptance_table.hpp"

#include <fmt/format.h>

#include "base/json.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "base/yaml_tree.hpp"

namespace reprise {
namespace {

template <class Map>
const auto& table_entry(const Map& map, const typename Map::key_type& key, const char* kind) {
  if (const auto found = map.find(key); found != map.end()) return found->second;
  std::vector<typename Map::key_type> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  throw InputError{printable(fmt::format("the acceptance table has no {} \"{}\"", kind, key)),
                   printable(fmt::format("Choose one of {}.", fmt::join(keys, ", ")))};
}

AcceptanceCurve acceptance_curve(const YamlValue& mode) {
  AcceptanceCurve curve;
  for (const YamlValue& cell : mode.entries()) {
    const int drafts = cell.at_line([&] { return parse_draft_length(cell.key); });
    if (cell.text().empty() || cell.text() == "N/A") continue;  // Not measured.
    const double length = cell.as(parse_number);
    if (drafts < 1 || length < 1 || length > drafts + 1) {
      cell.refuse(fmt::format("{} drafts cannot give an acceptance length of {}", drafts, length),
                  "It counts the verified token too, so it is from 1 to the draft length + 1.");
    }
    curve[drafts] = length;
  }
  return curve;
}

}  // namespace

const AcceptanceCurve& AcceptanceTable::curve(const std::string& model,
                                              const std::string& thinking) const {
  const bool only = model.empty() && models.size() == 1;
  const auto& modes = only ? models.begin()->second : table_entry(models, model, "model");
  const char* usual = modes.contains("on") ? "on" : "off";
  return table_entry(modes, thinking.empty() ? usual : thinking, "thinking mode");
}

double acceptance_at(const AcceptanceCurve& curve, int draft_length) {
  return table_entry(curve, draft_length, "draft length");
}

int parse_draft_length(const std::string& typed) {
  const std::int64_t length = parse_count(typed);
  if (length > 64) throw InputError{"a draft length above 64", "Give a smaller one."};
  return static_cast<int>(length);
}

std::string parse_thinking(const std::string& typed) {
  const std::string word = lower_case(typed);
  if (word == "on" || word == "true" || word == "thinking_on") return "on";
  if (word == "off" || word == "false" || word == "thinking_off") return "off";
  throw InputError{printable(typed) + " is not a thinking mode", "Give on or off."};
}

AcceptanceTable read_acceptance_table(const Path& file) {
  AcceptanceTable table;
  const YamlValue tree = read_yaml_tree(file);
  for (const YamlValue& model : tree.entries()) {
    for (const YamlValue& mode : model.entries({"thinking_on", "thinking_off"})) {
      table.models[model.key][parse_thinking(mode.key)] = acceptance_curve(mode);
    }
  }
  for (const std::string& line : split(read_file(file), '\n')) {
    if (trimmed(line).starts_with('#')) table.comments.append(trimmed(line)).append("\n");
  }
  return table;
}

std::string to_yaml(const AcceptanceTable& table) {
  std::string out = table.comments;
  for (const auto& [model, modes] : table.models) {
    out += json_string(model) + ":\n";
    for (const auto& [thinking, curve] : modes) {
      out += fmt::format("  thinking_{}:{}\n", thinking, curve.empty() ? " {}" : "");
      for (const auto& [drafts, length] : curve) out += fmt::format("    {}: {}\n", drafts, length);
    }
  }
  return out;
}

}  // namespace reprise
