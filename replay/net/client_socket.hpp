// A connection to a server, plain or TLS, that never blocks.
#pragma once

#include <openssl/types.h>
#include <sys/socket.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fetch.hpp"
#include "base/reply.hpp"
#include "base/url.hpp"

namespace reprise {

struct SocketAddress {
  sockaddr_storage bytes;
  socklen_t size;
};

// Never empty; an empty host is this machine. Blocks. Throws RunError.
std::vector<SocketAddress> resolve_host(const Url& url);

// Throws InputError.
std::shared_ptr<SSL_CTX> make_tls_context(const Access& access);

enum class Io : std::uint8_t { done, needs_read, needs_write, closed, failed };

class ClientSocket {
 public:
  ClientSocket() = default;
  ClientSocket(const ClientSocket&) = delete;
  ClientSocket& operator=(const ClientSocket&) = delete;
  ~ClientSocket();

  // Gives needs_write or failed. Once the socket is ready, finish_connect says how it went.
  Io start_connect(const SocketAddress& address);
  Io finish_connect(Duration unacknowledged_limit);

  // Repeated until it is done or failed.
  Io handshake(SSL_CTX* context, const std::string& host);

  // Shrinks `buffer` to the bytes read.
  Io read(std::span<char>& buffer);
  // Whether TLS holds bytes that the socket will not signal again.
  bool has_buffered() const;

  // Removes what was written from `bytes`. What is left must be offered again.
  Io write(std::string_view& bytes);

  int descriptor() const { return descriptor_; }

  // After Io::failed.
  const Failure& failure() const { return failure_; }
  Io fail_to_connect(int error);

 private:
  Io transfer_error(int error);
  Io tls_result(int result);

  int descriptor_ = -1;
  SSL* tls_ = nullptr;
  Failure failure_;
};

}  // namespace reprise
