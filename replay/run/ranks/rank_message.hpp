// What ranks say to each follower. All run the same program, so plain values go as their bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.hpp"
#include "base/reply.hpp"

namespace reprise {

enum class MessageKind : std::uint8_t {
  // From rank 0.
  start,   // The folder, the text of run.json, the seed of the prompts' text.
  send,    // A Send, rank 0's time, the reusable tokens.
  window,  // The text of run.json.
  cancel,
  finish,
  // To rank 0.
  ready,
  reply,     // The request's number, and its Reply on rank 0's clock.
  load,      // A ClientLoad, in answer to finish.
  progress,  // How many content events the rank has received so far.
  interrupt,
  error,  // Its text.
  // Either way.
  heartbeat,
  quit,
  lost,  // Never sent: the receiver's own finding that the rank has fallen silent.
};

class RankMessage {
 public:
  template <class... Values>
  static RankMessage of(MessageKind kind, const Values&... values) {
    RankMessage message{0, std::string(1, static_cast<char>(kind))};
    (message.put(values), ...);
    return message;
  }

  RankMessage(std::size_t from, std::string bytes) : from_{from}, bytes_{std::move(bytes)} {}

  std::size_t from() const { return from_; }
  MessageKind kind() const { return static_cast<MessageKind>(bytes_.front()); }
  const std::string& bytes() const { return bytes_; }

  // In the order in which they were put.
  template <class T>
  T take() {
    T value{};
    get(value);
    return value;
  }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (std::is_same_v<T, Reply>) {
      each_reply_field(value, [this](const char*, const auto& field) { this->put(field); });
    } else if constexpr (std::is_same_v<T, Failure>) {
      each_failure_field(value, [this](const char*, const auto& field) { this->put(field); });
    } else {
      put(value.size());
      bytes_.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
    }
  }

  template <class T>
  void get(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      copy_out(&value, sizeof value);
    } else if constexpr (std::is_same_v<T, Reply>) {
      each_reply_field(value, [this](const char*, auto& field) { this->get(field); });
    } else if constexpr (std::is_same_v<T, Failure>) {
      each_failure_field(value, [this](const char*, auto& field) { this->get(field); });
    } else {
      value.resize(take<std::size_t>());
      copy_out(value.data(), value.size() * sizeof value[0]);
    }
  }

  void copy_out(void* to, std::size_t size) {
    if (size > bytes_.size() - read_) {
      throw RunError{"the ranks do not understand each other", "Run the same reprise on each."};
    }
    if (size > 0) std::memcpy(to, bytes_.data() + read_, size);
    read_ += size;
  }

  std::size_t from_;
  std::string bytes_;
  std::size_t read_ = 1;
};

}  // namespace reprise
