// Binds a command's flags to variables, so that a type is typed the same way in every command.
// CLI11 stays behind it, in one source file, because it is slow to compile.
#pragma once

#include <concepts>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace reprise {

inline void assign(std::string& to, const std::string& typed) { to = typed; }
inline void assign(Path& to, const std::string& typed) { to = typed; }
inline void assign(double& to, const std::string& typed) { to = parse_number(typed); }
inline void assign(Duration& to, const std::string& typed) { to = parse_duration(typed); }
inline void assign(Tokens& to, const std::string& typed) {
  if (is_in_bytes(typed)) {
    throw InputError{printable(typed) + " is in bytes", "Give tokens, such as 256k."};
  }
  to.n = parse_count(typed);
}
template <std::integral Integer>
void assign(Integer& to, const std::string& typed) {
  const auto value = static_cast<std::uint64_t>(parse_count(typed));
  if (value > static_cast<std::uint64_t>(std::numeric_limits<Integer>::max())) {
    throw InputError{printable(typed) + " is too large", "Give a smaller value."};
  }
  to = static_cast<Integer>(value);
}
template <class T>
void assign(std::optional<T>& to, const std::string& typed) {
  assign(to.emplace(), typed);
}

// Throws InputError for what looks like one number with separators, such as 700,000.
std::vector<std::string> list_items(const std::string& typed);

class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_{option} {}
  Flag& required();
  // Takes a value each time it is given; with `greedy`, several values at a time.
  Flag& repeatable(bool greedy = false);
  Flag& environment(const std::string& variable);

 private:
  CLI::Option* option_;
};

// `names` is "--long", "-s,--long,--alias" or, for an operand, "name". `value` names the value in
// the help, which should state the default. Of a flag given twice, the last counts.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_{&app} {}

  // `parse` throws InputError, to which the flag's name is added.
  Flag parsed(const std::string& names, const std::string& value, const std::string& help,
              const std::function<void(const std::string&)>& parse);

  template <class T>
  Flag option(const std::string& names, T& to, const std::string& value, const std::string& help) {
    return parsed(names, value, help, [&to](const std::string& typed) { assign(to, typed); });
  }

  // One element each time the flag is given.
  template <class T>
  Flag option(const std::string& names, std::vector<T>& to, const std::string& value,
              const std::string& help) {
    return parsed(names, value, help,
                  [&to](const std::string& typed) { assign(to.emplace_back(), typed); })
        .repeatable(!names.starts_with('-'));
  }

  // Elements separated by commas.
  template <class T>
  Flag list(const std::string& names, std::vector<T>& to, const std::string& value,
            const std::string& help) {
    return parsed(names, value, help,
                  [&to](const std::string& typed) {
                    for (const auto& part : list_items(typed)) assign(to.emplace_back(), part);
                  })
        .repeatable();
  }

  Flag toggle(const std::string& names, bool& to, const std::string& help);

  // The heading of the flags that follow. Under an empty one they show only in --help-all.
  void section(const std::string& heading) { section_ = heading; }

  // Moves a flag that is defined elsewhere under the present heading, with other words.
  void describe(const std::string& name, const std::string& help);

  // After parsing. An Action may keep a copy of its Flags to ask.
  bool given(const std::string& name) const;
  std::optional<std::string> typed(const std::string& name) const;

  // After parsing: each flag that has values, by its first long name.
  std::vector<std::pair<std::string, std::vector<std::string>>> all_typed() const;

  // After parsing: takes a flag's values from a file, unless it was given. Throws InputError.
  void supply(const std::string& name, const std::vector<std::string>& values);

 private:
  CLI::App* app_;
  std::string section_ = "Options";
};

// Parses the command line and runs the command it names. Throws InputError.
int run_command_line(int argc, const char* const* argv);

}  // namespace reprise
