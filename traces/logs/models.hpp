// A model's name is the only text that passes from a log into a trace.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "traces/format.hpp"

namespace reprise::logs {

// Keeps one copy of each name for as long as it lives.
class LoggedModels {
 public:
  std::string_view keep(std::string_view name);

 private:
  std::set<std::string, std::less<>> names_;
};

// The names of one trace. The field may hold a path, an account or a key, so only what looks
// like a public model is kept, without what surrounds it. Others become model-1, model-2...
class PublicModels {
 public:
  PublicModels(ReadReport& report, std::string file) : report_{&report}, file_{std::move(file)} {}

  const std::string& name(std::string_view logged);

 private:
  ReadReport* report_;
  std::string file_;
  std::map<std::string, std::string, std::less<>> names_;
  int unnamed_ = 0;
};

}  // namespace reprise::logs
