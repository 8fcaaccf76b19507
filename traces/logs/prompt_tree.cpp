#include "traces/logs/prompt_tree.hpp"

#include <algorithm>
#include <cstring>

namespace reprise::logs {

PromptTree::Node PromptTree::append(Node prompt, std::string_view message) {
  const auto [found, is_new] = index_.try_emplace(key_of(message, prompt + 1), nodes_.size());
  if (!is_new) return found->second;

  const Prefix& before = nodes_[prompt];
  std::vector<std::int32_t> open = tokens(message);
  Prefix next{
      .parent = prompt, .length = before.length + Tokens{std::ssize(open)}, .chain = before.chain};
  open.insert(open.begin(), before.rest.begin(), before.rest.end());
  auto block = open.begin();
  for (; open.end() - block >= kDefaultBlockSize.n; block += kDefaultBlockSize.n) {
    const auto* bytes = reinterpret_cast<const char*>(&*block);
    next.chain = key_of({bytes, kDefaultBlockSize.n * sizeof(std::int32_t)}, next.chain);
    next.blocks.push_back(next.chain);
  }
  next.rest.assign(block, open.end());
  nodes_.push_back(std::move(next));
  return found->second;
}

std::vector<Key> PromptTree::block_hashes(Node node) const {
  std::vector<Key> hashes;
  for (; !is_root(node); node = parent(node)) {
    hashes.insert(hashes.end(), nodes_[node].blocks.rbegin(), nodes_[node].blocks.rend());
  }
  std::reverse(hashes.begin(), hashes.end());
  return hashes;
}

std::vector<std::int32_t> PromptTree::tokens(std::string_view text) const {
  if (text.empty()) return {};
  if (tokenize_) return tokenize_(text);
  std::vector<std::int32_t> quads((text.size() + 3) / 4);
  std::memcpy(quads.data(), text.data(), text.size());
  return quads;
}

}  // namespace reprise::logs
