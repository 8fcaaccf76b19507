// One line of a request log. No two gateways spell it alike.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "traces/logs/records.hpp"

namespace reprise::logs {

struct PromptPart {
  enum class From : std::uint8_t { system, user, assistant };  // Tool schemas count as system.
  From from = From::user;
  std::string text;  // Equal for equal messages, however the API or the client wrote them.
};

// Its views last until the next record is read.
struct GatewayRecord {
  Duration start{};
  std::optional<Duration> api_time;
  Key session = kNoKey;
  std::string_view model;
  std::vector<PromptPart> prompt;
  Tokens in;  // 0 without usage.
  std::optional<Tokens> out;
  Tokens max_out;     // 0 if the request sets none.
  std::string reply;  // Only without `out`.
};

class GatewayLog {
 public:
  GatewayLog(const Path& path, ReadReport& report) : records_{path, parser_, report} {}

  // Empty at the end. Records that are no successful chat request are skipped and counted.
  std::optional<GatewayRecord> next();

  Where where() { return records_.source().where(); }

 private:
  std::optional<GatewayRecord> read(Field line);
  Field as_object(Field value);
  bool find_body(Field holder, std::vector<Field>& path);
  void read_usage(Field usage, GatewayRecord& record) const;

  JsonParser parser_;
  Records records_;
  std::deque<JsonParser> string_parsers_;  // For the bodies that a record holds as strings.
  std::size_t strings_parsed_ = 0;
};

}  // namespace reprise::logs
