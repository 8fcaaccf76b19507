#include "metrics/explain/explanation_page.hpp"

#include <fmt/core.h>

#include <span>
#include <utility>

#include "base/text.hpp"
#include "base/wording.hpp"
#include "metrics/explain/findings.hpp"
#include "metrics/page/plain.hpp"

namespace reprise {

using namespace explain;

namespace {

// In the order of the enumerators.
constexpr std::array<const char*, Split<Wait>::kSize> kWaitWords{
    "Client", "Front end", "Queued", "New prompt", "Recomputed", "Transfer", "Unexplained"};
constexpr std::array<const char*, Split<Behind>::kSize> kBehindWords{
    "- behind new prompts",      "- behind recomputed tokens", "- behind KV transfers",
    "- behind the running step", "- behind running replies",   "- while the engine paused",
    "- for no known reason"};
constexpr std::array<const char*, Split<Loss>::kSize> kLossWords{"Eviction", "Routing", "Alignment",
                                                                 "Unexplained"};
constexpr std::array<const char*, Split<Slowing>::kSize> kSlowingWords{
    "Decoding, as in the quickest", "Larger batches", "Others' new prompts",
    "Others' recomputed tokens",    "Pauses",         "Unexplained"};

std::string part_text(double part, double whole) {
  return share_text(whole > 0 ? part / whole : 0);
}

page::Table ttft_table(const Explanation& e) {
  page::Table table{.title = "Shares of the time to first token",
                    .rows = {{"", "All requests", "Slowest tenth"}}};
  const auto add = [&](const char* label, const auto& text) {
    table.rows.push_back({label, text(e.all), text(e.tail)});
  };
  add("Requests", [](const TtftSplit& s) { return with_commas(static_cast<double>(s.requests)); });
  add("Mean TTFT", [](const TtftSplit& s) { return wait_text(s.mean()); });
  for (std::size_t i = 0; i < kWaitWords.size(); ++i) {
    const auto wait = static_cast<Wait>(i);
    add(kWaitWords[i], [&](const TtftSplit& s) {
      return wait == Wait::recomputed && !e.lost ? "unknown" : share_text(s.waits.share(wait));
    });
    for (std::size_t j = 0; wait == Wait::queued && j < kBehindWords.size(); ++j) {
      if (e.all.behind.parts[j] < 0.0005 * e.all.waits.total()) continue;
      add(kBehindWords[j],
          [&](const TtftSplit& s) { return part_text(s.behind.parts[j], s.waits.total()); });
    }
  }
  return table;
}

page::Table lost_table(const Explanation& e, const LostTokens& lost) {
  page::Table table{
      .title = "Lost tokens and what they cost",
      .caption = fmt::format("{} of {} reusable tokens were lost.",
                             with_commas(lost.tokens.total()), with_commas(lost.reusable)),
      .rows = {{"", "Tokens", "Share", "Prefill time", "Others' waiting"}}};
  for (std::size_t i = 0; i < kLossWords.size(); ++i) {
    const auto loss = static_cast<Loss>(i);
    table.rows.push_back({kLossWords[i], with_commas(lost.tokens[loss]),
                          share_text(lost.tokens.share(loss)),
                          with_commas(e.all.own_losses[loss], 2) + " s",
                          with_commas(e.all.others_losses[loss], 2) + " s"});
  }
  return table;
}

page::Table streams_table(const StreamSplit& split) {
  page::Table table{.title = "What slowed the slowest tenth of the streams",
                    .rows = {{"", "ms per token", "Share"}}};
  for (std::size_t i = 0; i < kSlowingWords.size(); ++i) {
    const auto slowing = static_cast<Slowing>(i);
    table.rows.push_back({kSlowingWords[i], with_commas(1000 * split.seconds_per_token[slowing], 2),
                          share_text(split.seconds_per_token.share(slowing))});
  }
  return table;
}

page::Table slowest_table(const Explanation& e) {
  page::Table table{.title = "The slowest requests",
                    .caption = "Ids are the X-Request-ID headers. Times are since the run began.",
                    .rows = {{"Request", "Sent at", "Lane", "TTFT", "Mostly", "Longest wait for"}}};
  for (const ListedRequest& request : e.slowest) {
    const Split<Wait>& waits = request.ttft.waits;
    table.rows.push_back({request.id, with_commas(request.start_s, 1) + " s",
                          std::to_string(request.lane), wait_text(waits.total()),
                          lower_case(kWaitWords[static_cast<std::size_t>(waits.largest())]),
                          request.blocker.substr(0, 8)});
  }
  if (std::ranges::all_of(e.slowest, &std::string::empty, &ListedRequest::blocker)) {
    for (auto& row : table.rows) row.pop_back();
  }
  return table;
}

page::Table blockers_table(const Explanation& e) {
  page::Table table{
      .title = "The prefills that held up others most",
      .rows = {{"Request", "Sent at", "Lane", "New tokens", "Recomputed", "Others' waiting"}}};
  for (const ListedRequest& request : e.blockers) {
    table.rows.push_back(
        {request.id, with_commas(request.start_s, 1) + " s", std::to_string(request.lane),
         with_commas(request.new_tokens),
         request.lost_tokens ? with_commas(request.lost_tokens->total()) : "unknown",
         wait_text(request.held_up_s)});
  }
  return table;
}

page::Table with_workers(page::Table table, const std::vector<ListedRequest>& requests) {
  if (std::ranges::all_of(requests, &std::string::empty, &ListedRequest::worker)) return table;
  table.rows[0].emplace_back("Worker");
  for (std::size_t i = 0; i < requests.size(); ++i) table.rows[i + 1].push_back(requests[i].worker);
  return table;
}

std::vector<page::Part> explanation_tables(const Explanation& e) {
  std::vector<page::Part> parts{ttft_table(e)};
  if (e.lost && e.lost->tokens.total() >= 1) parts.emplace_back(lost_table(e, *e.lost));
  if (e.streams) parts.emplace_back(streams_table(*e.streams));
  parts.emplace_back(with_workers(slowest_table(e), e.slowest));
  if (!e.blockers.empty()) parts.emplace_back(with_workers(blockers_table(e), e.blockers));
  return parts;
}

page::Chart ttft_chart(const Explanation& e) {
  page::Chart chart{.title = "Where the time to first token went",
                    .x = {"Cause"},
                    .y = {"Share of TTFT", "%"},
                    .categories = {kWaitWords.begin(), kWaitWords.end()}};
  for (const auto& [name, split] :
       {std::pair{"All requests", &e.all}, {"Slowest tenth", &e.tail}}) {
    page::Series& series = chart.series.emplace_back(page::Series{name, page::Mark::bars});
    for (std::size_t i = 0; i < kWaitWords.size(); ++i) {
      series.points.push_back(
          {static_cast<double>(i), 100 * split->waits.share(static_cast<Wait>(i))});
    }
  }
  return chart;
}

page::Chart lost_chart(const LostTokens& lost) {
  page::Series series{"All requests", page::Mark::bars};
  for (std::size_t i = 0; i < kLossWords.size(); ++i) {
    series.points.push_back({static_cast<double>(i), 100 * lost.tokens.parts[i] / lost.reusable});
  }
  return {.title = "Why reusable tokens were recomputed",
          .x = {"Cause"},
          .y = {"Share of the reusable tokens", "%"},
          .series = {series},
          .categories = {kLossWords.begin(), kLossWords.end()}};
}

// The findings, without advice that an earlier one gave.
std::vector<Finding> told_findings(const Explanation& e) {
  std::vector<Finding> findings = e.findings;
  Finding& streams = findings.emplace_back(e.stream_finding);
  if (std::ranges::count(e.findings, streams.advice, &Finding::advice) > 0) streams.advice.clear();
  return findings;
}

std::string first_cause(const Explanation& e) {
  return fmt::format("First cause{}: {}", e.simulated ? " (simulated)" : "",
                     e.findings.front().title);
}

}  // namespace

std::vector<page::Part> explanation_parts(const Explanation& explanation) {
  std::vector<page::Part> parts{ttft_chart(explanation)};
  if (const auto& lost = explanation.lost; lost && lost->tokens.total() >= 1) {
    parts.emplace_back(lost_chart(*lost));
  }
  const std::vector<Finding> findings = told_findings(explanation);
  for (const Finding& finding : std::span{findings}.subspan(1)) {
    if (!finding.text.empty()) parts.emplace_back(page::Text{finding.text + ' ' + finding.advice});
  }
  for (const std::string& note : explanation.notes) parts.emplace_back(page::Text{note});
  for (page::Part& table : explanation_tables(explanation)) parts.push_back(std::move(table));
  return parts;
}

page::Page explanation_page(const Explanation& explanation, page::Page run_page) {
  const Finding& first = explanation.findings.front();
  run_page.title = "Why was it slow?";
  run_page.answer = first_cause(explanation) + ". " + first.text;
  run_page.finding = first.advice;
  run_page.parts = explanation_parts(explanation);
  return run_page;
}

std::string finding_paragraphs(const char* label, const Finding& finding) {
  if (finding.text.empty()) return "";
  return paragraph(label, finding.text) +
         (finding.advice.empty() ? "" : paragraph("Try", finding.advice));
}

std::string explanation_screen(const Explanation& explanation) {
  std::string text = first_cause(explanation) + "\n\n";
  const std::vector<Finding> findings = told_findings(explanation);
  for (std::size_t i = 0; i < findings.size(); ++i) {
    text += finding_paragraphs(i == 0                    ? "Why"
                               : i + 1 < findings.size() ? "Also"
                                                         : "Streams",
                               findings[i]);
  }
  for (const std::string& note : explanation.notes) text += paragraph("Note", note);
  return text + page::to_terminal({.parts = explanation_tables(explanation)});
}

}  // namespace reprise
