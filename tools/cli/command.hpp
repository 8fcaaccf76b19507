// A command is one file in tools/commands that defines one Command object.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "tools/cli/flags.hpp"

namespace reprise {

// Runs after the flags are parsed and returns the exit status. It owns what they are bound to.
using Action = std::function<int()>;

struct Command {
  // Adds itself to all(), so it must have static storage.
  Command(std::string_view name, std::string_view summary, std::string_view example,
          Action (*define)(Flags&)) noexcept
      : name{name}, summary{summary}, example{example}, define{define} {
    all().push_back(this);
  }

  static std::vector<const Command*>& all() {
    static std::vector<const Command*> commands;
    return commands;
  }

  std::string_view name;  // "spec measure" is a subcommand of "spec".
  std::string_view summary;
  std::string_view example;
  Action (*define)(Flags&);
};

}  // namespace reprise
