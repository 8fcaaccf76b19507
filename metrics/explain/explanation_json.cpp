#include <nlohmann/json.hpp>

#include <cmath>

#include "metrics/explain/explanation_page.hpp"

namespace reprise {

using namespace explain;

namespace {

template <class Cause>
using CauseNames = std::array<const char*, Split<Cause>::kSize>;

// In the order of the enumerators.
constexpr CauseNames<Wait> kWaitNames{"client",     "front_end", "queued",     "new_prompt",
                                      "recomputed", "transfer",  "unexplained"};
constexpr CauseNames<Behind> kBehindNames{"new_prompts", "recomputed", "transfers",  "step",
                                          "replies",     "pause",      "unexplained"};
constexpr CauseNames<Loss> kLossNames{"eviction", "routing", "alignment", "unexplained"};
constexpr CauseNames<Slowing> kSlowingNames{"decode",     "batch", "new_prompts",
                                            "recomputed", "pause", "unexplained"};

template <class Cause>
Json divided_json(const Split<Cause>& split, const CauseNames<Cause>& names, double by) {
  Json json;
  for (std::size_t i = 0; i < names.size(); ++i) json[names[i]] = by > 0 ? split.parts[i] / by : 0;
  return json;
}

Json name_or_null(const std::string& name) { return name.empty() ? Json() : Json(name); }

Json tokens_json(const Split<Loss>& tokens) {
  Json json;
  for (std::size_t i = 0; i < kLossNames.size(); ++i)
    json[kLossNames[i]] = std::llround(tokens.parts[i]);
  return json;
}

Json listed_json(const ListedRequest& request) {
  return {{"request_id", request.id},
          {"conversation_id", request.conversation},
          {"turn", request.turn},
          {"lane", request.lane},
          {"worker", name_or_null(request.worker)},
          {"start_s", request.start_s},
          {"new_tokens", std::llround(request.new_tokens)},
          {"lost_tokens", request.lost_tokens ? tokens_json(*request.lost_tokens) : Json()}};
}

void add_ttft_json(const TtftSplit& split, const std::string& suffix, Json& json) {
  const double total = split.waits.total();
  json["requests" + suffix] = split.requests;
  json["mean_ttft" + suffix + "_ms"] = 1000 * split.mean();
  json["ttft" + suffix] = divided_json(split.waits, kWaitNames, total);
  json["queued_behind" + suffix] = divided_json(split.behind, kBehindNames, total);
}

}  // namespace

Json finding_json(const Finding& finding) {
  if (finding.cause.empty()) return {};
  return {{"cause", finding.cause},
          {"title", finding.title},
          {"text", finding.text},
          {"advice", name_or_null(finding.advice)}};
}

Json explanation_json(const Explanation& explanation) {
  Json json{{"simulated", explanation.simulated}};
  for (const Finding& finding : explanation.findings)
    json["findings"].push_back(finding_json(finding));
  add_ttft_json(explanation.all, "", json);
  add_ttft_json(explanation.tail, "_tail", json);
  for (const char* name : {"reusable_tokens", "lost_tokens", "lost_prefill_s", "streams_tail"}) {
    json[name] = nullptr;
  }
  if (const auto& lost = explanation.lost) {
    json["reusable_tokens"] = std::llround(lost->reusable);
    json["lost_tokens"] = tokens_json(lost->tokens);
    json["lost_prefill_s"] = divided_json(explanation.all.own_losses, kLossNames, 1);
  }
  if (const auto& streams = explanation.streams) {
    const Split<Slowing>& split = streams->seconds_per_token;
    json["streams_tail"] = divided_json(split, kSlowingNames, split.total());
  }
  json["stream_finding"] = finding_json(explanation.stream_finding);
  json["slowest"] = Json::array();
  for (const ListedRequest& request : explanation.slowest) {
    Json& row = json["slowest"].emplace_back(listed_json(request));
    const Split<Wait>& waits = request.ttft.waits;
    row["ttft_ms"] = 1000 * waits.total();
    row["ttft"] = divided_json(waits, kWaitNames, waits.total());
    row["blocked_by"] = name_or_null(request.blocker);
  }
  json["blockers"] = Json::array();
  for (const ListedRequest& request : explanation.blockers) {
    json["blockers"].emplace_back(listed_json(request))["held_up_s"] = request.held_up_s;
  }
  json["notes"] = explanation.notes;
  return json;
}

}  // namespace reprise
