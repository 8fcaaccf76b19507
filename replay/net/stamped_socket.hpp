// A TCP socket whose reads keep the kernel's receive timestamp, and whose writes never fail or
// block. Asio's TLS stream can therefore be driven on top of it by plain calls. Private to net/.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <utility>

#include "base/units.hpp"

namespace reprise {

class StampedSocket {
 public:
  using Error = boost::system::error_code;
  using executor_type = boost::asio::io_context::executor_type;
  using lowest_layer_type = boost::asio::basic_stream_socket<boost::asio::ip::tcp, executor_type>;

  explicit StampedSocket(boost::asio::io_context& io) : socket_{io} {}
  lowest_layer_type& lowest_layer() { return socket_; }

  // Lets read_some ask the kernel once. Asking until it has nothing would double a token's cost.
  void allow_read(bool one_packet) {
    may_read_ = true;
    one_packet_ = one_packet;
    got_bytes = false;
  }

  std::size_t read_some(boost::asio::mutable_buffer into, Error& error) {
    error = boost::asio::error::would_block;
    if (!std::exchange(may_read_, false)) return 0;
    const ssize_t size = receive(one_packet_ ? first_packet(into) : into, 0);
    if (size == 0) error = boost::asio::error::eof;
    if (size < 0) error.assign(errno, boost::system::system_category());
    if (size > 0) error.clear();
    got_bytes = size > 0;
    return std::max<ssize_t>(size, 0);
  }

  std::size_t write_some(boost::asio::const_buffer bytes, Error& error) {
    const std::size_t sent = unsent.empty() ? send(bytes) : 0;
    unsent.append(static_cast<const char*>(bytes.data()) + sent, bytes.size() - sent);
    error.clear();
    return bytes.size();
  }

  void flush() {
    // The swap frees what a stream would otherwise hold for minutes.
    if (!unsent.empty()) unsent.substr(send(boost::asio::buffer(unsent))).swap(unsent);
  }

  bool got_bytes = false;
  std::optional<Duration> stamp;  // Of the last packet read, on the wall clock.
  std::string unsent;
  Error first_error;  // Of a write or a peek. Later reads see only the end of the stream.

 private:
  std::size_t send(boost::asio::const_buffer bytes) {
    Error error;
    const std::size_t sent = socket_.write_some(bytes, error);
    if (!first_error && error != boost::asio::error::would_block) first_error = error;
    return sent;
  }

  // Asio's own reads drop the control messages.
  ssize_t receive(boost::asio::mutable_buffer into, int flags) {
    iovec data{into.data(), into.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(timespec))> control;
    msghdr message{.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    const ssize_t size = recvmsg(socket_.native_handle(), &message, flags | MSG_DONTWAIT);
    stamp.reset();
    const cmsghdr* header = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
    if (header != nullptr && header->cmsg_type == SCM_TIMESTAMPNS) {
      timespec at{};
      std::memcpy(&at, CMSG_DATA(header), sizeof at);
      stamp = std::chrono::seconds{at.tv_sec} + Duration{at.tv_nsec};
    }
    return size;
  }

  // The start of `into` that the bytes with the oldest stamp would fill, found by bisection.
  boost::asio::mutable_buffer first_packet(boost::asio::mutable_buffer into) {
    const auto peek = [&](ssize_t size) {
      const ssize_t found = receive(boost::asio::buffer(into, size), MSG_PEEK);
      // A peek consumes the socket's error, which the kernel tells only once.
      if (found < 0 && errno != EAGAIN) first_error.assign(errno, boost::system::system_category());
      return found;
    };
    ssize_t fits = 1;
    if (peek(fits) <= 0 || !stamp) return into;
    const auto oldest = stamp;
    ssize_t too_many = peek(4096);
    if (stamp == oldest) fits = too_many;
    while (fits + 1 < too_many) {
      const ssize_t middle = (fits + too_many) / 2;
      peek(middle);
      (stamp == oldest ? fits : too_many) = middle;
    }
    return boost::asio::buffer(into, fits);
  }

  lowest_layer_type socket_;
  bool may_read_ = false;
  bool one_packet_ = false;
};

}  // namespace reprise
