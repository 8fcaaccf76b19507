#include "replay/studies/sweep/combinations.hpp"

#include <fmt/core.h>

#include <map>
#include <optional>

#include "base/progress.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "base/wording.hpp"

namespace reprise {
namespace {

bool is_list(const YamlValue* value) {
  return value != nullptr && value->kind == YamlValue::Kind::list;
}

// What is accepted follows from what is drafted, so these two lists go in step.
bool follows_drafts(const YamlValue& entry, const YamlValue& keys) {
  return entry.key == "acceptance_length" && is_list(keys.find("draft_length"));
}

std::size_t count_combinations(const YamlValue& keys) {
  if (const YamlValue* drafts = keys.find("draft_length"); is_list(drafts)) {
    const YamlValue* accepted = keys.find("acceptance_length");
    if (!is_list(accepted) || accepted->children.size() != drafts->children.size()) {
      drafts->refuse("each draft length needs its own acceptance length",
                     "Give acceptance_length as a list as long as this one, or use speculation.");
    }
  }
  std::size_t count = 1;
  for (const YamlValue& entry : keys.children) {
    if (!is_list(&entry) || follows_drafts(entry, keys)) continue;
    if (entry.children.empty()) entry.refuse("the list is empty", "Give a value.");
    count *= entry.children.size();
    if (count <= kMostCombinations) continue;
    keys.refuse(fmt::format("its lists make more than {} combinations", kMostCombinations),
                "Give shorter lists.");
  }
  return count;
}

struct PickedKeys {
  std::vector<std::pair<const ProfileField*, YamlValue>> values;  // In the order to set them.
  EngineKeys listed;
  EngineKeys pools;
};

// `index` counts through the lists as a number does through its digits, the last list fastest.
PickedKeys nth_combination(const YamlValue& keys, std::size_t index, std::size_t count) {
  PickedKeys combination;
  std::map<std::string, std::size_t> picks;
  for (const YamlValue& entry : keys.children) {
    if (!is_list(&entry) || follows_drafts(entry, keys)) continue;
    count /= entry.children.size();
    const std::size_t pick = picks[entry.key] = index / count % entry.children.size();
    combination.listed.emplace_back(entry.key, entry.children[pick].text());
  }
  for (const ProfileField& field : profile_fields()) {
    const YamlValue* entry = keys.find(std::string{field.name});
    if (entry == nullptr) continue;
    const std::size_t pick = picks[follows_drafts(*entry, keys) ? "draft_length" : entry->key];
    const YamlValue& value = combination.values.emplace_back(&field, entry->items()[pick]).second;
    if (field.name.ends_with("workers") || field.name == "data_parallel_size") {
      combination.pools.emplace_back(field.name, std::to_string(value.as(parse_count)));
    }
  }
  return combination;
}

}  // namespace

std::vector<EngineChoice> engine_choices(const YamlValue& simulate, const BaseEngine& base,
                                         const Path& folder) {
  if (simulate.kind != YamlValue::Kind::mapping) {
    if (lower_case(simulate.text()) == "true")
      return {{simulate.at_line([&] { return base({}); })}};
    return {{simulate.at_line([&] { return read_engine_profile(folder / simulate.scalar); })}};
  }
  std::vector<std::string> keys;
  for (const ProfileField& field : profile_fields()) keys.emplace_back(field.name);
  simulate.entries(keys);
  const std::size_t count = count_combinations(simulate);
  std::vector<EngineChoice> choices;
  std::optional<InputError> flaw;
  const auto succeeds = [&](const auto& step) {
    try {
      step();
      return true;
    } catch (const InputError& error) {
      flaw = error;
      return false;
    }
  };
  std::map<EngineKeys, EngineProfile> bases;
  for (std::size_t index = 0; index < count; ++index) {
    PickedKeys one = nth_combination(simulate, index, count);
    if (!bases.contains(one.pools) && !succeeds([&] { bases.emplace(one.pools, base(one.pools)); }))
      continue;
    EngineProfile engine = bases.at(one.pools);
    for (const auto& entry : one.values) {
      entry.second.as([&](const std::string& typed) { entry.first->set(engine, typed); });
    }
    if (succeeds([&] { check_engine_profile(engine); }))
      choices.push_back({std::move(engine), std::move(one.listed)});
  }
  if (!flaw) return choices;
  if (choices.empty()) simulate.refuse(flaw->problem, flaw->remedy);
  note(fmt::format("{}: leaving out {} of {}, as {}.", simulate.where.text(),
                   count - choices.size(),
                   count_text(static_cast<std::int64_t>(count), "combination"), flaw->problem));
  return choices;
}

}  // namespace reprise
