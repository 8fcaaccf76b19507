#include "synth/tokenizer.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "synth/tokenizers/formats.hpp"
#include "synth/tokenizers/pattern.hpp"
#include "synth/tokenizers/stages.hpp"
#include "tests/support/files.hpp"

namespace reprise {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<TokenId> encoded(std::string_view file, std::string_view text) {
  const TempFolder folder;
  return load_tokenizer(folder.write("file", file))->encode(text);
}

std::vector<std::string> pre_tokenized(std::string_view config, const std::string& text,
                                       bool at_start = true) {
  std::vector<std::string> words{text};
  make_pre_tokenizer(Json::parse(config))(words, at_start);
  return words;
}

constexpr std::string_view kAbcModel = R"("model": {"type": "BPE", "merges": ["b c", ["a", "b"]],
  "vocab": {"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4, "abc": 5, " ": 6, "?": 7,
            "<0xC3>": 8, "<0xA9>": 9})";

std::string abc_file(const std::string& model_fields = "", const std::string& fields = "") {
  return "{" + std::string{kAbcModel} + model_fields + "}" + fields + "}";
}

TEST(TokenizerJson, MergesGoInTheirOrderAndNotFromTheLeft) {
  EXPECT_THAT(encoded(abc_file(), "abc ab"), ElementsAre(0, 4, 6, 3));
}

TEST(TokenizerJson, IgnoreMergesTakesAWholeWord) {
  EXPECT_THAT(encoded(abc_file(R"(, "ignore_merges": true)"), "abc"), ElementsAre(5));
}

TEST(TokenizerJson, AnUnknownCharacterBecomesBytesOrOneUnknownToken) {
  const std::string file =
      abc_file(R"(, "byte_fallback": true, "unk_token": "?", "fuse_unk": true)");
  EXPECT_THAT(encoded(file, "aéxyb"), ElementsAre(0, 8, 9, 7, 1));
}

TEST(TokenizerJson, TheLongestAddedTokenIsFoundBeforeMerging) {
  const std::string file = abc_file("", R"(, "added_tokens": [{"id": 20, "content": "cc"},
    {"id": 21, "content": "ccc", "lstrip": true}, {"id": 22, "content": "aa", "single_word": true}])");
  EXPECT_THAT(encoded(file, "abcc  ccc aa aab"), ElementsAre(3, 20, 21, 6, 22, 6, 0, 3));
}

TEST(TokenizerJson, AByteOrderMarkChangesNothing) {
  EXPECT_EQ(encoded("\xef\xbb\xbf\r\n" + abc_file() + "\r\n", "abc"), encoded(abc_file(), "abc"));
}

TEST(PreTokenizer, EachSplitBehaviorPlacesTheDelimiter) {
  const auto split = [](const std::string& behavior) {
    return pre_tokenized(
        R"({"type": "Split", "pattern": {"String": "-"}, "behavior": ")" + behavior + "\"}",
        "a-b--c");
  };
  EXPECT_THAT(split("Removed"), ElementsAre("a", "b", "c"));
  EXPECT_THAT(split("Isolated"), ElementsAre("a", "-", "b", "-", "-", "c"));
  EXPECT_THAT(split("MergedWithPrevious"), ElementsAre("a-", "b-", "-", "c"));
  EXPECT_THAT(split("MergedWithNext"), ElementsAre("a", "-b", "-", "-c"));
  EXPECT_THAT(split("Contiguous"), ElementsAre("a", "-", "b", "--", "c"));
}

TEST(PreTokenizer, MetaspaceMayMarkOnlyTheStartOfTheText) {
  const char* config = R"({"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"})";
  EXPECT_THAT(pre_tokenized(config, "a b"), ElementsAre("_a", "_b"));
  EXPECT_THAT(pre_tokenized(config, "a b", false), ElementsAre("a", "_b"));
}

TEST(Pattern, AClassMayExcludeAnother) {
  const auto parts = Pattern::regex(R"([\p{L}&&[^\p{Han}]]+)").parts("ab世c");
  ASSERT_EQ(parts.size(), 3);
  EXPECT_EQ(parts[1].text, "世");
  EXPECT_FALSE(parts[1].matched);
}

TEST(Pattern, SyntaxThatWouldBeMisreadIsRefused) {
  for (const char* source : {"[a[bc]]", R"(\d{1,3}+)", "(unclosed"}) {
    EXPECT_THROW(Pattern::regex(source), UnsupportedTokenizer) << source;
  }
}

TEST(Tekken, IdsFollowTheSpecialTokensAndStopAtTheVocabularySize) {
  const char* file = R"({"config": {"pattern": ".+", "default_vocab_size": 13,
    "default_num_special_tokens": 10}, "vocab": [{"rank": 0, "token_bytes": "YQ=="},
    {"rank": 1, "token_bytes": "Yg=="}, {"rank": 2, "token_bytes": "YWI="},
    {"rank": 3, "token_bytes": "YWJh"}]})";
  EXPECT_THAT(encoded(file, "aba"), ElementsAre(12, 10));
}

TEST(TokenizerFile, AnUnusableOneNamesTheCauseAndTheServerOption) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model": {"type": "Unigram", "vocab": [["a", 0]]}})", "Unigram"},
      {R"({"model": {"vocab": {"a": 0}}})", "WordPiece"},
      {abc_file("", R"(, "normalizer": {"type": "Precompiled"})"), "Precompiled"},
      {abc_file("", R"(, "pre_tokenizer": {"type": "BertPreTokenizer"})"), "BertPreTokenizer"},
      {abc_file("", R"(, "pre_tokenizer": {"type": 3})"), "damaged"},
      {R"({"model": {"merges": ["a b"], "vocab": {"a": 0, "b": 1}}})", "gives no token"},
      {abc_file().substr(0, 90), "cut short"},
      {R"({"model_max_length": 4096})", "not a tokenizer.json"},
      {"YQ== 0\nYg== 1\n", "2 ranks"},
      {"YQ== 0\nYg==\n", "file:2"},
      {"Some notes\n", "no known kind"},
      {"\x0a\x0e\x0a\x05<unk>\x15", "SentencePiece"},
      {"GGUF", "GGUF"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"", "empty"}};
  for (const auto& one : cases) {
    EXPECT_THAT(
        [&] { encoded(one.first, "a"); },
        ThrowsMessage<InputError>(AllOf(HasSubstr(one.second), HasSubstr("--tokenizer server"))));
  }
}

TEST(TokenizerFile, AFolderPrefersTokenizerJson) {
  const TempFolder folder;
  EXPECT_THAT([&] { load_tokenizer(folder.path()); },
              ThrowsMessage<InputError>(HasSubstr("found no tokenizer.json")));
  const Path ranks = folder.write("any.tiktoken", "YQ== 0\n");
  EXPECT_EQ(load_tokenizer(folder.path())->checksum(), load_tokenizer(ranks)->checksum());
  folder.write("tokenizer.json", abc_file());
  EXPECT_NE(load_tokenizer(folder.path())->checksum(), load_tokenizer(ranks)->checksum());
  EXPECT_THAT(load_tokenizer(folder.path())->encode("ab"), ElementsAre(3));
}

TEST(TokenizerFile, AMistypedPathIsNotLookedForOnTheHub) {
  for (const char* name : {"tokenizer.json", "./model", "/no/model", "a/b/c", ""}) {
    EXPECT_THAT([&] { load_tokenizer(name); },
                ThrowsMessage<InputError>(HasSubstr("no such file")));
  }
}

}  // namespace
}  // namespace reprise
