// Prompts as paths through a tree of messages. A conversation repeats its history in every
// request, and the tree tokenizes and hashes each message once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "traces/format.hpp"
#include "traces/logs/key.hpp"

namespace reprise::logs {

class PromptTree {
 public:
  using Node = std::size_t;

  // Without a tokenizer, four bytes stand for a token.
  explicit PromptTree(Tokenize tokenize) : tokenize_{std::move(tokenize)} {}

  static constexpr Node kEmpty = 0;

  Node append(Node prompt, std::string_view message);

  static bool is_root(Node node) { return node == kEmpty; }
  Node parent(Node node) const { return nodes_[node].parent; }
  Tokens length(Node node) const { return nodes_[node].length; }

  // Of its whole blocks. Each covers all before it: equal hashes mean equal prefixes.
  std::vector<Key> block_hashes(Node node) const;

  std::vector<std::int32_t> tokens(std::string_view text) const;

 private:
  struct Prefix {
    Node parent = 0;
    Tokens length;
    Key chain = kNoKey;              // The hash of its last whole block.
    std::vector<Key> blocks;         // Those that its last message completes.
    std::vector<std::int32_t> rest;  // The tokens after them.
  };

  Tokenize tokenize_;
  std::vector<Prefix> nodes_ = std::vector<Prefix>(1);
  std::unordered_map<Key, Node> index_;
};

}  // namespace reprise::logs
