#include "synth/body.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/json.hpp"
#include "synth/builtin_tokenizer.hpp"
#include "synth/text/pieces.hpp"
#include "tests/support/files.hpp"

namespace reprise {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Ids = std::vector<TokenId>;

const TextPool& builtin_pool() {
  static const TextPool pool{*load_tokenizer("builtin"), 42};
  return pool;
}

Ids builtin_ids(std::string_view text) {
  Ids ids;
  builtin_encode(text, ids);
  return ids;
}

// Two equal requests. The first `system` tokens are a system message.
struct Prompt {
  BlockIds ids;
  std::int64_t tokens = 0;
  std::int64_t block_size = 64;
  std::int64_t system = 0;
  std::string trace = "trace";
  std::string scope;

  Plan plan() const {
    Trace made{.id = trace, .block_size{block_size}, .shared_scope = scope, .system_tokens{system}};
    for (const double t : {0, 10}) {
      made.entries.emplace_back(Request{.t = t, .model = "m", .in{tokens}, .out{100}, .ids = ids});
    }
    return make_plan(made);
  }
};

// A JSON array with each message as a string, or as an array of ids.
Body laid_out(const Plan& plan, bool as_ids, std::string_view marker = "", std::size_t turn = 0,
              const TextPool& pool = builtin_pool()) {
  Body body{pool, plan, {0, turn}, marker};
  for (std::size_t i = 0; i < body.messages().size(); ++i) {
    body.add(i == 0 ? "[" : ",");
    body.add(as_ids ? "[" : "\"");
    as_ids ? body.add_token_ids(i) : body.add_text(i);
    body.add(as_ids ? "]" : "\"");
  }
  body.add("]");
  return body;
}

std::vector<std::string> texts(const Prompt& prompt, std::string_view marker = "",
                               std::size_t turn = 0) {
  return Json::parse(laid_out(prompt.plan(), false, marker, turn).text());
}

Ids ids_of(const Prompt& prompt) { return Json::parse(laid_out(prompt.plan(), true).text())[0]; }

BlockIds id_run(BlockId first, std::int64_t count) {
  BlockIds ids;
  ids.append({first, count});
  return ids;
}

TEST(Body, TextHasExactlyItsTokensAtEveryBlockSizeAndTail) {
  for (const std::int64_t size : {1, 2, 11, 12, 16, 64, 65, 100, 512}) {
    for (std::int64_t tail = 0; tail < std::min<std::int64_t>(size, 66); ++tail) {
      const Prompt prompt{{7, 8, 3}, 3 * size + tail, size};
      const Ids found = builtin_ids(texts(prompt)[0]);
      ASSERT_EQ(found.size(), prompt.tokens) << "block size " << size;
      ASSERT_EQ(found, ids_of(prompt));
    }
  }
}

TEST(Body, APromptWithoutIdsIsAllTail) {
  EXPECT_EQ(builtin_ids(texts({{}, 1000})[0]).size(), 1000);
}

TEST(Body, TrimmingAMessageChangesNothing) {
  for (std::int64_t tokens = 129; tokens < 200; ++tokens) {
    for (const std::string& text : texts({.ids{tokens, 5}, .tokens = tokens, .system = 64})) {
      EXPECT_FALSE(std::isspace(text.front()) || std::isspace(text.back())) << text;
    }
  }
}

TEST(Body, ABlockReadsTheSameWhereverItStands) {
  const auto block = [](BlockId id) { return texts({{id}, 64})[0]; };
  EXPECT_THAT(texts({.ids{9, 10, 4, 10}, .tokens = 256, .system = 64}),
              testing::ElementsAre(block(9), block(10) + block(4) + block(10)));
}

TEST(Body, TextDependsOnTheSeedAndTheTrace) {
  const Prompt prompt{{1}, 64};
  EXPECT_NE(texts(prompt), texts({.ids{1}, .tokens = 64, .trace = "other"}));
  const TextPool reseeded{*load_tokenizer("builtin"), 43};
  EXPECT_NE(laid_out(prompt.plan(), false).text(),
            laid_out(prompt.plan(), false, "", 0, reseeded).text());
}

TEST(Body, TracesOfOneScopeShareBlocksAndAHashedTail) {
  const auto row = [](const std::string& trace, const BlockIds& ids) {
    return texts({.ids = ids, .tokens = 700, .block_size = 512, .trace = trace, .scope = "file"});
  };
  EXPECT_EQ(row("a", {1, 2}), row("b", {1, 2}));
  EXPECT_NE(row("a", {1, 2}), row("a", {1, 3}));
  EXPECT_NE(row("a", {1}), row("b", {1}));
}

TEST(Body, EachTurnHasItsOwnTail) {
  const Prompt prompt{{1, 2}, 100};
  EXPECT_NE(texts(prompt, "", 0).back().substr(texts({{1}, 64})[0].size()),
            texts(prompt, "", 1).back());
  EXPECT_EQ(texts(prompt, "", 1), texts(prompt, "", 1));
}

TEST(Body, BlocksDifferWithinSixteenTokensEvenWhenThePoolWrapsAround) {
  std::set<std::string> starts;
  constexpr std::uint64_t kBlocks = 40'000;
  std::string cell(TextPool::kMaxCellBytes, '\0');
  for (std::uint64_t id = 0; id < kBlocks; ++id) {
    TextPool::Cursor at;
    const Stretch stamp{.first = id, .block_size{64}, .tokens{kStampTokens}};
    starts.emplace(cell.data(), builtin_pool().write(stamp, at, cell));
  }
  EXPECT_EQ(starts.size(), kBlocks);
  const Stretch stamp{
      .scope = builtin_pool().scope("trace"), .block_size{64}, .tokens{kStampTokens}};
  TextPool::Cursor at;
  cell.resize(builtin_pool().write(stamp, at, cell));
  EXPECT_THAT(texts({{0}, 64})[0], testing::StartsWith(cell));
}

TEST(Body, TheMarkerPrecedesTheFirstUserMessageOnly) {
  const Prompt prompt{.ids{1, 2}, .tokens = 140, .system = 64};
  std::vector<std::string> expected = texts(prompt, "", 1);
  ASSERT_EQ(expected.size(), 3);
  expected[1].insert(0, "[rid:0123456789af]\n\n");
  EXPECT_EQ(texts(prompt, "0123456789af", 1), expected);
}

TEST(Body, AMarkerOfIdsHasAFixedLengthAndTellsPlaysApart) {
  const Plan plan = Prompt{{1}, 64}.plan();
  const Ids marked = Json::parse(laid_out(plan, true, "0123456789af").text())[0];
  EXPECT_EQ(marked.size(), 64 + builtin_pool().marker_token_ids().n);
  EXPECT_EQ(Ids(marked.end() - 64, marked.end()), ids_of({{1}, 64}));
  std::set<std::string> bodies;
  for (const char digit : std::string_view{"0123456789abcdef"}) {
    bodies.insert(laid_out(plan, true, std::string(12, digit)).text());
  }
  EXPECT_EQ(bodies.size(), 16);
}

TEST(Body, ReadsOfAnySizeGiveTheSameBytes) {
  const Plan plan = Prompt{.ids = id_run(5, 30), .tokens = 1950, .system = 128}.plan();
  for (const bool as_ids : {false, true}) {
    Body body = laid_out(plan, as_ids, "0123456789af");
    const std::string whole = body.text();
    for (const std::size_t size : {1, 7, 943, 944, 945, 4096, 100'000}) {
      std::string read;
      std::string slice(size, '\0');
      body.rewind();
      for (std::size_t got = size; got == size;) read.append(slice, 0, got = body.read(slice));
      EXPECT_EQ(read, whole);
      EXPECT_EQ(read.size(), body.size());
    }
  }
}

TEST(SavedPool, ADamagedFileIsNotLoaded) {
  const TempFolder folder;
  const Path path = folder.path() / "pool";
  PoolData data;
  data.spelled[0].bytes = {'a', 'b'};
  data.marker_digits = {1, 2, 3};
  save_pool(data, path);
  EXPECT_EQ(load_pool(path).value_or(PoolData{}).marker_digits, data.marker_digits);

  const std::string good = read_file(path);
  for (std::size_t at = 0; at < good.size(); ++at) {
    std::string flipped = good;
    flipped[at] ^= 1;
    EXPECT_FALSE(load_pool(folder.write("flipped", flipped))) << at;
    EXPECT_FALSE(load_pool(folder.write("cut", good.substr(0, at)))) << at;
  }
}

TEST(Pieces, AreCutAfterALetterButNotInsideAContractionOrATag) {
  EXPECT_EQ(piece_length(");\n  return x"), 11);
  EXPECT_EQ(piece_length(" don't go"), 6);
  EXPECT_EQ(piece_length(" <code>x y"), 8);
  EXPECT_EQ(piece_length(" last"), 5);
  EXPECT_EQ(piece_length("();"), 0);
}

TEST(Pieces, ATokenizerWithoutWholeWordsIsRefused) {
  struct ByteTokenizer : Tokenizer {
    Ids encode(std::string_view text) const override { return {text.begin(), text.end()}; }
    std::string checksum() const override { return "bytes"; }
  };
  EXPECT_THAT([] { Pieces{}.encode(ByteTokenizer{}); },
              ThrowsMessage<InputError>(HasSubstr("--tokenizer server")));
}

TEST(BuiltinTokenizer, CountsRunsOfAtMostSixteenBytes) {
  EXPECT_EQ(builtin_ids("").size(), 0);
  EXPECT_EQ(builtin_ids("return getValue(12);\n  x").size(), 7);
  EXPECT_EQ(builtin_ids(std::string(16'000, 'a')).size(), 1000);
  EXPECT_EQ(builtin_ids("世界").size(), 2);
  EXPECT_EQ(builtin_ids("a cache")[1], builtin_ids("the big cache")[2]);
}

}  // namespace
}  // namespace reprise
