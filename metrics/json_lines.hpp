// Reads the files that a run appends to.
#pragma once

#include <functional>
#include <string_view>

#include "base/files.hpp"

namespace simdjson::dom {
class element;
}  // namespace simdjson::dom

namespace reprise {

// What `each` throws for a line that is JSON of the wrong shape.
struct BadField {
  std::string name;
};

// Calls `each` for every line, and returns whether the last one was unfinished. `what` says what a
// line is, for the InputError about any other that is not.
bool read_json_lines(const Path& file, std::string_view what,
                     const std::function<void(simdjson::dom::element)>& each);

}  // namespace reprise
