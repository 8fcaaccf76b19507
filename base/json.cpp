#include "base/json.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.hpp"

namespace reprise {
namespace {

// Copying and printing a document recurse, so its depth must be bounded.
constexpr int kMaxJsonDepth = 100;
struct NestedTooDeep {};

Json parse_shallow(std::string_view text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > kMaxJsonDepth) throw NestedTooDeep{};
    return true;
  });
}

}  // namespace

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string json_string(std::string_view text) { return to_text(Json(text)); }

Json try_parse_json(std::string_view text) {
  try {
    return parse_shallow(text);
  } catch (const Json::exception&) {
    return Json::value_t::discarded;
  } catch (const NestedTooDeep&) {
    return Json::value_t::discarded;
  }
}

Json read_json_file(const Path& path) {
  const std::string text = read_file(path);
  const std::string remedy = "Restore the file, or check that it is the one you meant.";
  try {
    return parse_shallow(text);
  } catch (const Json::parse_error& error) {
    const auto read = std::string_view{text}.substr(0, error.byte - 1);
    const auto line = static_cast<std::size_t>(std::count(read.begin(), read.end(), '\n')) + 1;
    throw InputError{{path, line}, "not valid JSON", remedy};
  } catch (const Json::out_of_range&) {
    throw InputError{{path}, "holds a number that is too large", remedy};
  } catch (const NestedTooDeep&) {
    throw InputError{{path}, "nested deeper than the limit of 100 levels", remedy};
  }
}

}  // namespace reprise
