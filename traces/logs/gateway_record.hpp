// One line of a request log. No two gateways spell it alike.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "traces/logs/gateway_prompt.hpp"
#include "traces/logs/passes.hpp"
#include "traces/logs/records.hpp"

namespace reprise::logs {

// Its views last until the next record is read.
struct GatewayRecord {
  Duration start{};
  std::optional<Duration> api_time;
  Key session = kNoKey;
  std::string_view model;
  std::vector<PromptPart> prompt;
  Tokens in;  // 0 without usage.
  std::optional<Tokens> out;
  Tokens max_out;  // 0 if the request sets none.
  Tokens cached;
  Passes passes;                  // Only if there were several; they then hold the counts.
  std::vector<PromptPart> reply;  // Only without `out`, or if the server may have stored it.
  Key id = kNoKey;
  Key response_id = kNoKey;
  Key continues = kNoKey;  // The response whose prompt and reply the server puts before `prompt`.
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
