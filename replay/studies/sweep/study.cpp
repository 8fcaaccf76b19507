#include "replay/studies/sweep/study.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <utility>

#include "base/quantity.hpp"
#include "base/text.hpp"
#include "metrics/compare/overrides.hpp"
#include "replay/studies/spec/acceptance_table.hpp"
#include "replay/studies/spec/speculation.hpp"
#include "replay/studies/sweep/combinations.hpp"
#include "replay/studies/sweep/deployed.hpp"

namespace reprise {
namespace {

constexpr std::size_t kMostDeployments = 200;
constexpr std::size_t kLongestName = 200;  // It names a folder.

std::string text_under(const YamlValue& mapping, const std::string& key) {
  const YamlValue* value = mapping.find(key);
  return value == nullptr ? "" : value->text();
}

const YamlValue& needed_under(const YamlValue& mapping, const std::string& key) {
  const YamlValue* value = mapping.find(key);
  if (value == nullptr) mapping.refuse(key + " is missing", "Add it.");
  return *value;
}

double positive_amount(const std::string& typed) {
  const double value = parse_number(typed.substr(typed.starts_with('$') ? 1 : 0));
  if (value == 0) throw InputError{"it cannot be 0", "Give a value above 0, or leave it out."};
  return value;
}

int positive_count(const std::string& typed) {
  const std::int64_t count = parse_count(typed);
  if (count < 1 || count > 1'000'000)
    throw InputError{"it is out of range", "Give 1 to 1,000,000."};
  return static_cast<int>(count);
}

Path folder_for(std::string name) {
  const auto odd = [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0 && c != '_'; };
  std::replace_if(name.begin(), name.end(), odd, '-');
  return name;
}

void take_deployment_entry(Deployment& d, const YamlValue& entry) {
  Configuration& c = d.configuration;
  const std::string& key = entry.key;
  if (key == "url") d.urls = entry.texts();
  if (key == "server_metrics") d.metrics_urls = entry.texts();
  if (key == "gpu_telemetry") {
    d.gpu_telemetry = entry.texts();
    entry.at_line([&] { target_of(d, {}); });
  }
  if (key == "directory") d.command.folder /= entry.text();
  if (key == "model") d.model = entry.text();
  if (key == "tokenizer") d.tokenizer = entry.text();
  if (key == "startup_timeout") d.startup_timeout = entry.as(parse_duration);
  if (key == "chips") c.chips = entry.as(positive_count);
  if (key == "hardware") c.hardware = entry.as(known_chip);
  if (key == "price") c.usd_per_chip_hour = entry.as(positive_amount);
  if (key == "power") c.kw_per_chip = entry.as(positive_amount);
  if (key == "host_memory") c.host_memory_gb = entry.as(parse_host_memory);
  if (key == "host_memory_price") c.usd_per_gb_hour = entry.as(positive_amount);
  if (key == "concurrency") {
    for (const YamlValue& item : entry.items()) d.concurrency.push_back(item.as(positive_count));
  }
  if (key == "env") {
    for (const YamlValue& variable : entry.entries())
      d.command.variables[variable.key] = variable.text();
  }
  if (key != "command") return;
  if (entry.kind != YamlValue::Kind::list || entry.children.empty()) {
    entry.refuse("a list of arguments is needed, since no shell reads it",
                 "Write it like [vllm, serve, MODEL, --port, \"{port}\"].");
  }
  d.command.arguments = entry.texts();
}

bool mentions(const ServerCommand& command, const std::string& placeholder) {
  const auto has = [&](const std::string& text) {
    return text.find(placeholder) != std::string::npos;
  };
  return std::any_of(command.arguments.begin(), command.arguments.end(), has) ||
         std::any_of(command.variables.begin(), command.variables.end(),
                     [&](const auto& variable) { return has(variable.second); });
}

Deployment study_deployment(const YamlValue& item, const Path& folder) {
  Deployment d{.command = {.folder = folder}};
  for (const YamlValue& entry : item.entries({"name",
                                              "url",
                                              "command",
                                              "env",
                                              "simulate",
                                              "chips",
                                              "hardware",
                                              "price",
                                              "power",
                                              "model",
                                              "tokenizer",
                                              "concurrency",
                                              "speculation",
                                              "server_metrics",
                                              "startup_timeout",
                                              "chips_per_worker",
                                              "host_memory",
                                              "host_memory_price",
                                              "gpu_telemetry",
                                              "directory"})) {
    take_deployment_entry(d, entry);
  }
  const std::string& name = d.configuration.name = text_under(item, "name");
  if ((name.empty() && item.find("speculation") == nullptr) || name.size() > kLongestName) {
    item.refuse("the name is missing or too long", "Give one of up to 200 bytes.");
  }
  if (!d.tokenizer.empty() && exists(folder / d.tokenizer)) d.tokenizer = folder / d.tokenizer;
  if (d.urls.empty() && !d.command.arguments.empty()) {
    if (!mentions(d.command, "{port}")) {
      item.refuse("it is not known where the server will listen",
                  "Give its url, or put \"{port}\" in its command.");
    }
    d.urls = {"http://127.0.0.1:{port}"};
  }
  return d;
}

Deployment with_engine(Deployment d, const EngineChoice& choice, const YamlValue& item) {
  d.engine = choice.engine;
  d.combination = !choice.listed.empty();
  for (const auto& [key, value] : choice.listed) {
    d = filled_in(std::move(d), "{" + key + "}", value);
    std::string& name = d.configuration.name;
    name += fmt::format("{}{}={}", name.empty() ? "" : " ", key, value);
  }
  if (d.configuration.name.size() > kLongestName) {
    item.refuse("with its listed keys, the name is above 200 bytes", "List fewer keys.");
  }
  if (const YamlValue* each = item.find("chips_per_worker")) {
    const std::int64_t chips = each->as(positive_count) * choice.engine.all_workers();
    d.configuration.chips = each->at_line([&] { return positive_count(std::to_string(chips)); });
  }
  return d;
}

// An estimate must be for the chips that the configuration pays for.
std::vector<EngineChoice> choices_on_own_chips(const YamlValue& item, const Configuration& c,
                                               const EngineOn& engine, const Path& folder) {
  const std::string hardware = c.hardware.empty() ? chip_named_in(c.name) : c.hardware;
  const auto choices = [&](std::int64_t chips_per_worker) {
    const auto base = [&](const EngineKeys& pools) {
      return engine ? engine(hardware, chips_per_worker, pools) : EngineProfile{};
    };
    return engine_choices(*item.find("simulate"), base, folder);
  };
  if (const YamlValue* each = item.find("chips_per_worker"))
    return choices(each->as(positive_count));
  std::vector<EngineChoice> as_one_worker = choices(c.chips);
  const std::int64_t workers = as_one_worker.front().engine.all_workers();
  if (c.chips == 0 || workers == 1) return as_one_worker;
  return choices(std::max<std::int64_t>(1, c.chips / workers));
}

// One, unless its engine has lists.
std::vector<Deployment> by_engine(const YamlValue& item, const EngineOn& engine,
                                  const Path& folder) {
  const Deployment base = study_deployment(item, folder);
  const YamlValue* simulate = item.find("simulate");
  const YamlValue* chips = item.find("chips");
  if (const YamlValue* each = item.find("chips_per_worker");
      each != nullptr && (simulate == nullptr || chips != nullptr)) {
    each->refuse("it takes the place of chips, in a simulated configuration", "Give only chips.");
  }
  std::vector<Deployment> all;
  std::set<std::int64_t> workers;
  if (simulate == nullptr) {
    all.push_back(base);
  } else {
    for (const EngineChoice& choice :
         choices_on_own_chips(item, base.configuration, engine, folder)) {
      all.push_back(with_engine(base, choice, item));
      workers.insert(choice.engine.all_workers());
    }
  }
  if (!all[0].combination && all[0].engine.has_value() != base.urls.empty()) {
    item.refuse("each must be either a server or simulated",
                "Give it a url or a command, or else simulate.");
  }
  if (chips != nullptr && workers.size() > 1) {
    chips->refuse("it counts the whole deployment, whose workers differ between the combinations",
                  "Write chips_per_worker in its place.");
  }
  if (const YamlValue* lanes = item.find("concurrency"); lanes != nullptr && all[0].combination) {
    lanes->refuse("the capacity of each combination is searched for", "Leave it out.");
  }
  return all;
}

Deployment with_speculation(Deployment d, const Speculation& s, const YamlValue& at) {
  Configuration& c = d.configuration;
  c.family = c.name;
  const std::string drafts =
      s.draft_length == 0 ? "no speculation" : fmt::format("draft {}", s.draft_length);
  c.name += c.name.empty() ? drafts : " " + drafts;
  c.draft_length = s.draft_length;
  if (s.forced && s.draft_length > 0) c.acceptance_length = s.acceptance_length;
  if (d.engine) {
    d.engine->draft_length = s.draft_length;
    d.engine->acceptance_length = s.acceptance_length;
    at.at_line([&] { check_engine_profile(*d.engine); });
  }
  if (d.command.arguments.empty()) return d;
  const SpeculationControls controls = at.at_line([&] { return speculation_controls(s); });
  if (!controls.options_yaml.empty() && !mentions(d.command, "{draft_length}")) {
    at.refuse("this engine takes its draft length only from its options file",
              "Write a file for each length, and put {draft_length} in its name in the command.");
  }
  d = filled_in(std::move(d), "{draft_length}", std::to_string(s.draft_length));
  auto& arguments = d.command.arguments;
  arguments.insert(arguments.end(), controls.arguments.begin(), controls.arguments.end());
  for (const auto& [variable, value] : controls.variables) d.command.variables[variable] = value;
  return d;
}

std::vector<Deployment> by_draft_length(const Deployment& d, const YamlValue& block,
                                        const Path& folder, bool real_text) {
  block.entries({"table", "draft_lengths", "engine", "method", "draft_model", "model", "thinking"});
  const YamlValue* mode = block.find("thinking");
  const std::string thinking = mode == nullptr ? "" : mode->as(parse_thinking);
  const std::string model = text_under(block, "model");
  // On real text, a real server needs no table.
  const bool forced = !real_text || d.engine || block.find("table") != nullptr;
  const auto read_curve = [&](const std::string& file) {
    return read_acceptance_table(folder / file).curve(model, thinking);
  };
  const AcceptanceCurve curve =
      forced ? needed_under(block, "table").as(read_curve) : AcceptanceCurve{};
  Speculation s{.forced = forced,
                .method = text_under(block, "method"),
                .draft_model = text_under(block, "draft_model")};
  if (!d.command.arguments.empty()) s.engine = needed_under(block, "engine").text();
  std::vector<Deployment> all;
  for (const YamlValue& length : needed_under(block, "draft_lengths").items()) {
    if (!all.empty() && !d.engine && d.command.arguments.empty()) {
      length.refuse("a server that is already running has one draft length",
                    "Give that one, or a command that starts the server.");
    }
    s.draft_length = length.as(parse_draft_length);
    s.acceptance_length = s.draft_length == 0 || !forced ? 1 : length.at_line([&] {
      return acceptance_at(curve, s.draft_length);
    });
    all.push_back(with_speculation(d, s, block));
  }
  return all;
}

}  // namespace

Study::Study(const Path& file)
    : folder_{absolute(file).parent_path()}, tree_{read_yaml_tree(file)} {
  tree_.entries({"sweep", "configurations"});
}

std::vector<YamlValue> Study::options() const {
  const YamlValue* sweep = tree_.find("sweep");
  std::vector<YamlValue> options = sweep == nullptr ? std::vector<YamlValue>{} : sweep->entries();
  for (YamlValue& option : options) {
    std::replace(option.key.begin(), option.key.end(), '_', '-');
    if (!option.key.starts_with("--")) option.key.insert(0, "--");
    option.children = option.items();
    option.kind = YamlValue::Kind::list;
    for (YamlValue& value : option.children) {
      if (names_a_file(option.key, value.text(), folder_)) value.scalar = folder_ / value.scalar;
    }
  }
  return options;
}

std::vector<Deployment> Study::deployments(const EngineOn& engine, bool real_text) const {
  std::vector<Deployment> all;
  std::set<Path> folders;
  const YamlValue& list = needed_under(tree_, "configurations");
  for (const YamlValue& item : list.items()) {
    const YamlValue* block = item.find("speculation");
    for (const Deployment& base : by_engine(item, engine, folder_)) {
      for (Deployment& d : block == nullptr ? std::vector{base}
                                            : by_draft_length(base, *block, folder_, real_text)) {
        d.folder = (d.combination ? "combinations" : Path{}) / folder_for(d.configuration.name);
        if (!folders.insert(d.folder).second) {
          item.refuse("two configurations would share the folder " + d.folder.string(),
                      "Rename one.");
        }
        all.push_back(std::move(d));
      }
      if (all.size() <= kMostCombinations + kMostDeployments) continue;
      list.refuse(fmt::format("they make more than {} combinations", kMostCombinations),
                  "Give shorter lists.");
    }
  }
  const auto plain = std::ranges::count(all, false, &Deployment::combination);
  if (all.empty() || std::cmp_greater(plain, kMostDeployments)) {
    list.refuse(fmt::format("there are {}", plain), fmt::format("Give 1 to {}.", kMostDeployments));
  }
  return all;
}

bool names_a_file(const std::string& flag, const std::string& value, const Path& folder) {
  if (flag == "--tokenizer" || flag == "--model-config") return exists(folder / value);
  return flag == "--input-file" || flag == "--engine-profile" || flag == "--cacert";
}

Deployment filled_in(Deployment d, const std::string& placeholder, const std::string& value) {
  for (auto* texts : {&d.urls, &d.metrics_urls, &d.command.arguments}) {
    for (std::string& text : *texts) text = replaced(text, placeholder, value);
  }
  for (auto& [name, text] : d.command.variables) text = replaced(text, placeholder, value);
  return d;
}

}  // namespace reprise
