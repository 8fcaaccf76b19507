// Holds what was compiled from a log against the usage that the provider reported in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/units.hpp"
#include "traces/format.hpp"

namespace reprise::logs {

// Requests for which one thing is true, and the file of the first.
struct Symptom {
  void add(bool shows, const std::string& file, std::int64_t requests = 1) {
    if (!shows) return;
    if (count == 0) first = file;
    count += requests;
  }
  // One or two could be chance.
  bool is_common_among(std::int64_t requests) const { return count >= 3 && 4 * count >= requests; }
  std::string text() const;  // "12 requests (first in a.jsonl)".

  std::int64_t count = 0;
  std::string first;
};

class UsageCheck {
 public:
  // `lost_sharing` names what, in this format, most likely hides a shared prefix from us.
  UsageCheck(std::string_view format, std::string_view lost_sharing)
      : format_{format}, lost_sharing_{lost_sharing} {}

  // `reused` is what an earlier request of the session had, as compiled.
  void add(Tokens in, Tokens cached, Blocks reused, const std::string& file);
  void end_session();

  void report_to(ReadReport& report) const;

 private:
  struct CacheReads {
    void add(Tokens in, Tokens cached, Tokens ours, const std::string& file);
    bool contradict() const;

    Tokens input;
    Tokens predicted;
    Tokens logged;
    std::int64_t requests = 0;
    std::int64_t above = 0;
    Symptom below;
  };

  std::string_view format_;
  std::string_view lost_sharing_;
  CacheReads all_;
  CacheReads session_;
  Symptom in_odd_sessions_;  // Requests below, in sessions that contradict their log by themselves.
  Symptom above_input_;
};

}  // namespace reprise::logs
