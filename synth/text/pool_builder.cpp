// Makes lines, has their pieces counted, and packs the lines into passages of exact length.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "base/json.hpp"
#include "synth/text/lines.hpp"
#include "synth/text/pieces.hpp"
#include "synth/text/pool_data.hpp"
#include "synth/text/rules.hpp"

namespace reprise {
namespace {

constexpr std::size_t kPoolLines = 115'000;
constexpr std::size_t kPadsPerRule = 3000;
constexpr std::size_t kShortPassagesPerLength = 4096;
// Among ten million blocks, two then share a stamp in fewer than one corpus of ten thousand.
constexpr double kLeastStampBits = 58;

using PieceList = std::vector<Pieces::Id>;

struct Pads {
  std::vector<PoolRange> all;
  std::map<std::size_t, std::vector<PoolRange>> of_length;
};

// Ranges of pieces. What ends a line after its last letter belongs to the next line's first piece.
struct PoolLine {
  PoolRange start;       // Its first piece, where it follows the line before.
  PoolRange lead;        // Or else the seam between them, up to the stamp,
  PoolRange after_seam;  // and from the end of the pad through the line's first piece.
  PoolRange rest;
  const Pads* pads = nullptr;
};

// The text, cut into pieces that are not yet counted.
class PoolSource {
 public:
  PoolSource() {
    make_lines(grammar_, kPoolLines,
               [this](const Seam& seam, const std::string& text) { add_line(seam, text); });
    for (const std::string_view rule : kWordClasses) {
      std::set<Pieces::Id> distinct;
      for (const auto& word : grammar_.alternatives(std::string{rule})) {
        distinct.insert(pieces.add(" " + word));
      }
      words.emplace_back(distinct.begin(), distinct.end());
    }
  }

  std::span<const Pieces::Id> operator[](PoolRange range) const {
    return std::span{stream_}.subspan(range.begin, range.size);
  }

  Pieces pieces;
  std::vector<PoolLine> lines;
  std::map<std::string, Pads> pads;
  std::vector<PieceList> words;  // By class.

 private:
  // Leaves in `text` what follows its last whole piece.
  PoolRange cut_front(std::string_view& text) {
    const auto begin = static_cast<std::uint32_t>(stream_.size());
    while (const std::size_t length = piece_length(text)) {
      stream_.push_back(pieces.add(text.substr(0, length)));
      text.remove_prefix(length);
    }
    return {begin, static_cast<std::uint32_t>(stream_.size() - begin)};
  }
  PoolRange cut(std::string_view text) { return cut_front(text); }

  void add_line(const Seam& seam, std::string_view text) {
    const std::size_t length = piece_length(text);
    if (length == 0) {
      unfinished_.append("\n").append(text);
      return;
    }
    const std::string first{text.substr(0, length)};
    text.remove_prefix(length);
    lines.push_back({cut(unfinished_ + '\n' + first), cut(unfinished_ + seam.lead),
                     cut(seam.close + '\n' + first), cut_front(text), &pads_of(seam.pad)});
    unfinished_ = text;
  }

  const Pads& pads_of(const std::string& rule) {
    Pads& known = pads[rule];
    while (known.all.size() < kPadsPerRule) {
      grammar_.forget();
      known.all.push_back(cut(grammar_.expand(rule)));
    }
    return known;
  }

  Grammar grammar_{text_rules()};
  PieceList stream_;
  std::string unfinished_;
};

void append_escaped(std::string_view text, std::vector<char>& out) {
  const bool plain = std::none_of(text.begin(), text.end(),
                                  [](char c) { return c < ' ' || c == '"' || c == '\\'; });
  const std::string quoted = plain ? "" : json_string(text);
  if (!plain) text = std::string_view{quoted}.substr(1, quoted.size() - 2);
  out.insert(out.end(), text.begin(), text.end());
}

void append_ids(std::span<const TokenId> tokens, std::vector<char>& out) {
  std::array<char, 12> digits{','};
  for (const TokenId token : tokens) {
    out.insert(out.end(), digits.data(),
               std::to_chars(digits.data() + 1, digits.data() + digits.size(), token).ptr);
  }
}

class PoolPacker {
 public:
  explicit PoolPacker(const Tokenizer& tokenizer) {
    Pieces& pieces = source_.pieces;
    const Pieces::Id colon = pieces.add(":");
    const Pieces::Id marker_open = pieces.add("[rid:");
    const Pieces::Id marker_close = pieces.add("]\n\n:");
    PieceList digits;
    for (const char digit : std::string_view{"0123456789abcdef"}) {
      digits.push_back(pieces.add(digit < 'a' ? std::string{digit} : std::string{'0', digit}));
    }
    pieces.encode(tokenizer);

    data_.marker_open.assign(tokens(marker_open).begin(), tokens(marker_open).end());
    data_.marker_close.assign(tokens(marker_close).begin(), tokens(marker_close).end() - 1);
    for (const Pieces::Id digit : digits) {
      if (tokens(digit).empty()) throw unfit_tokenizer("it drops digits");
      data_.marker_digits.push_back(tokens(digit).back());
    }
    if (!add_word(colon)) throw unfit_tokenizer("a colon is not one token");
    add_stamp_words();
    for (auto& [rule, pads] : source_.pads) {
      for (const PoolRange pad : pads.all) pads.of_length[count(pad)].push_back(pad);
    }
  }

  PoolData pack() && {
    for (std::size_t line = 0; line + 1 < source_.lines.size();) line = pack_passage(line);
    data_.passages_of_length.emplace_back();
    for (std::size_t length = 1; length <= kPassageTokens; ++length) {
      if (passages_[length].empty()) throw unfit_tokenizer("its tokens are too short");
      data_.passages_of_length.push_back(
          {static_cast<std::uint32_t>(data_.spelled[0].passages.size()),
           static_cast<std::uint32_t>(passages_[length].size())});
      for (const Passage& passage : passages_[length]) {
        for (const int way : {0, 1}) data_.spelled[way].passages.push_back(passage[way]);
      }
    }
    return std::move(data_);
  }

 private:
  using Passage = std::array<PoolRange, 2>;  // In each spelling.

  std::span<const TokenId> tokens(Pieces::Id piece) const { return source_.pieces.tokens(piece); }

  std::size_t count(PoolRange range) const {
    std::size_t total = 0;
    for (const Pieces::Id piece : source_[range]) total += tokens(piece).size();
    return total;
  }

  bool add_word(Pieces::Id piece) {
    const std::string_view text = source_.pieces.text(piece);
    if (tokens(piece).size() != 1 || text.size() > PoolWord{}.bytes.size()) return false;
    const std::array<std::string, 2> spellings{std::string{text},
                                               "," + std::to_string(tokens(piece)[0])};
    for (const int way : {0, 1}) {
      PoolWord& word = data_.spelled[way].words.emplace_back();
      word.size = spellings[way].copy(word.bytes.data(), word.bytes.size());
    }
    return true;
  }

  void add_stamp_words() {
    for (PieceList& words : source_.words) {
      const auto begin = static_cast<std::uint32_t>(data_.spelled[0].words.size());
      PieceList single;
      for (const Pieces::Id word : words) {
        if (add_word(word)) single.push_back(word);
      }
      words = single;
      data_.words_of_class.push_back({begin, static_cast<std::uint32_t>(words.size())});
    }
    for (const auto& shape : kStampShapes) {
      double bits = 0;
      for (const auto word_class : shape) bits += std::log2(source_.words[word_class].size());
      if (bits < kLeastStampBits) throw unfit_tokenizer("too few English words are single tokens");
    }
  }

  // Packs as many lines as fit between the seam before `first` and a later one. Returns the line
  // after that seam. A line that is too long for any passage is left out.
  std::size_t pack_passage(std::size_t first) {
    const auto& lines = source_.lines;
    const Pads& pads = *lines[first].pads;
    const std::size_t room = kPassageTokens - pads.of_length.begin()->first;
    std::size_t used = count(lines[first].after_seam) + count(lines[first].rest);
    std::size_t end = first;
    std::size_t gap = 0;
    for (std::size_t next = first + 1; next < lines.size() && used < room; ++next) {
      if (const std::size_t total = used + count(lines[next].lead); total <= room) {
        end = next;
        gap = kPassageTokens - total;
      }
      used += count(lines[next].start) + count(lines[next].rest);
    }
    if (end == first) return first + 1;

    PieceList passage = make_pad(pads, gap);
    const std::size_t pad_pieces = passage.size();
    for (std::size_t line = first; line < end; ++line) {
      extend(passage, line == first ? lines[line].after_seam : lines[line].start);
      extend(passage, lines[line].rest);
    }
    extend(passage, lines[end].lead);
    // A short passage is a part of a full one. Most skip the pad, to have room for real lines.
    spell(passage, pads.of_length.contains(0) && random_.chance(0.8) ? pad_pieces : 0);
    return end;
  }

  void extend(PieceList& list, PoolRange range) const {
    list.insert(list.end(), source_[range].begin(), source_[range].end());
  }

  PieceList make_pad(const Pads& pads, std::size_t gap) {
    const auto& [length, choices] = *std::prev(pads.of_length.upper_bound(gap));
    const PieceList& nouns = source_.words.front();
    PieceList pad;
    while (pad.size() < gap - length) pad.push_back(nouns[random_.below(nouns.size())]);
    extend(pad, choices[random_.below(choices.size())]);
    return pad;
  }

  Passage here() const {
    return {PoolRange{static_cast<std::uint32_t>(data_.spelled[0].bytes.size())},
            PoolRange{static_cast<std::uint32_t>(data_.spelled[1].bytes.size())}};
  }

  void keep(Passage from, std::size_t length) {
    const Passage to = here();
    for (const int way : {0, 1}) from[way].size = to[way].begin - from[way].begin;
    if (std::max(from[0].size, from[1].size) <= kMaxPassageBytes) passages_[length].push_back(from);
  }

  // Writes a full passage, and keeps its parts that start at the piece `short_start`.
  void spell(const PieceList& passage, std::size_t short_start) {
    const Passage start = here();
    Passage part = start;
    std::size_t length = 0;
    for (std::size_t at = 0; at < passage.size(); ++at) {
      if (at == short_start) part = here();
      append_escaped(source_.pieces.text(passage[at]), data_.spelled[0].bytes);
      append_ids(tokens(passage[at]), data_.spelled[1].bytes);
      if (at < short_start) continue;
      length += tokens(passage[at]).size();
      if (length < kPassageTokens && passages_[length].size() < kShortPassagesPerLength) {
        keep(part, length);
      }
    }
    keep(start, kPassageTokens);
  }

  PoolSource source_;
  PoolData data_;
  std::array<std::vector<Passage>, kPassageTokens + 1> passages_;
  Random random_{2};
};

}  // namespace

PoolData build_pool(const Tokenizer& tokenizer) { return PoolPacker{tokenizer}.pack(); }

}  // namespace reprise
