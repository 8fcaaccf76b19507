#include "replay/net/client_socket.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <system_error>

#include "base/error.hpp"
#include "base/text.hpp"

namespace reprise {
namespace {

std::string errno_words(int error) { return std::generic_category().message(error); }

std::string openssl_words() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "unknown error";
}

void set_socket_option(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

// OpenSSL's own writes would raise SIGPIPE on a closed connection.
BIO* quiet_writer(int* socket) {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "send");
    BIO_meth_set_write(made, [](BIO* bio, const char* data, int size) {
      const ssize_t sent = send(*static_cast<int*>(BIO_get_data(bio)), data, size, MSG_NOSIGNAL);
      BIO_clear_retry_flags(bio);
      if (sent < 0 && errno == EAGAIN) BIO_set_retry_write(bio);
      return static_cast<int>(sent);
    });
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  BIO* bio = BIO_new(method);
  BIO_set_data(bio, socket);
  BIO_set_init(bio, 1);
  return bio;
}

}  // namespace

std::vector<SocketAddress> resolve_host(const Url& url) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const char* host = url.host.empty() ? nullptr : url.host.c_str();
  if (const int error = getaddrinfo(host, url.port.c_str(), &hints, &found)) {
    throw RunError{"cannot find the host " + printable(url.host) + ": " + gai_strerror(error),
                   "Check the name in --url."};
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner{found, freeaddrinfo};
  std::vector<SocketAddress> addresses;
  for (; found != nullptr; found = found->ai_next) {
    addresses.push_back({{}, found->ai_addrlen});
    std::memcpy(&addresses.back().bytes, found->ai_addr, found->ai_addrlen);
  }
  return addresses;
}

std::shared_ptr<SSL_CTX> make_tls_context(const Access& access) {
  std::shared_ptr<SSL_CTX> owner{SSL_CTX_new(TLS_client_method()), SSL_CTX_free};
  SSL_CTX* context = owner.get();
  // Many servers close without notice. HTTP and the stream's last event reveal a cut reply.
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(context, 1);  // One system call for a record, not two.
  if (access.insecure) return owner;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // As in curl, any certificate that the user trusts is enough, not only a root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  if (access.ca_file.empty()) {
    SSL_CTX_set_default_verify_paths(context);
  } else if (SSL_CTX_load_verify_file(context, access.ca_file.c_str()) != 1) {
    ERR_clear_error();
    throw InputError{{access.ca_file},
                     "no certificate can be read from it",
                     "Give --cacert a file of certificates in PEM form."};
  }
  return owner;
}

ClientSocket::~ClientSocket() {
  SSL_free(tls_);
  if (descriptor_ >= 0) close(descriptor_);
}

Io ClientSocket::start_connect(const SocketAddress& address) {
  descriptor_ = socket(address.bytes.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (descriptor_ < 0) return fail_to_connect(errno);
  const auto* peer = reinterpret_cast<const sockaddr*>(&address.bytes);
  if (connect(descriptor_, peer, address.size) == 0 || errno == EINPROGRESS) return Io::needs_write;
  return fail_to_connect(errno);
}

Io ClientSocket::finish_connect(Duration unacknowledged_limit) {
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return fail_to_connect(error);
  set_socket_option(descriptor_, IPPROTO_TCP, TCP_NODELAY, 1);
  // Probes reveal a host that died during a long prefill.
  set_socket_option(descriptor_, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_socket_option(descriptor_, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_socket_option(descriptor_, IPPROTO_TCP, TCP_KEEPINTVL, 30);
  set_socket_option(descriptor_, IPPROTO_TCP, TCP_USER_TIMEOUT,
                    static_cast<int>(std::min<double>(to_ms(unacknowledged_limit), INT_MAX)));
  return Io::done;
}

Io ClientSocket::handshake(SSL_CTX* context, const std::string& host) {
  if (tls_ == nullptr) {
    tls_ = SSL_new(context);
    SSL_set_bio(tls_, BIO_new_socket(descriptor_, BIO_NOCLOSE), quiet_writer(&descriptor_));
    // An address is checked as one, and is never sent as the server's name.
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls_), host.c_str()) != 1) {
      SSL_set1_host(tls_, host.c_str());
      SSL_set_tlsext_host_name(tls_, host.c_str());
    }
  }
  ERR_clear_error();
  const Io result = tls_result(SSL_connect(tls_));
  if (result != Io::failed && result != Io::closed) return result;
  const long verdict = SSL_get_verify_result(tls_);
  if (verdict != X509_V_OK && SSL_get_verify_mode(tls_) != SSL_VERIFY_NONE) {
    failure_ = {0, "tls_certificate",
                std::string{X509_verify_cert_error_string(verdict)} +
                    " (--cacert names whom to trust; --insecure skips the check)"};
  } else {
    const std::string cause = result == Io::closed ? "the server closed" : failure_.message;
    failure_ = {0, "tls_error", "no TLS handshake: " + cause + " (is this port plain http?)"};
  }
  return Io::failed;
}

Io ClientSocket::read(std::span<char>& buffer) {
  if (tls_ != nullptr) {
    std::size_t size = 0;
    const Io result = tls_result(SSL_read_ex(tls_, buffer.data(), buffer.size(), &size));
    buffer = buffer.first(size);
    return result;
  }
  const ssize_t size = recv(descriptor_, buffer.data(), buffer.size(), 0);
  if (size < 0) return errno == EAGAIN ? Io::needs_read : transfer_error(errno);
  buffer = buffer.first(size);
  return size == 0 ? Io::closed : Io::done;
}

bool ClientSocket::has_buffered() const { return tls_ != nullptr && SSL_has_pending(tls_) == 1; }

Io ClientSocket::write(std::string_view& bytes) {
  if (tls_ == nullptr) {
    const ssize_t size = send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (size < 0) return errno == EAGAIN ? Io::needs_write : transfer_error(errno);
    bytes.remove_prefix(size);
    return bytes.empty() ? Io::done : Io::needs_write;
  }
  while (!bytes.empty()) {
    std::size_t size = 0;
    const Io result = tls_result(SSL_write_ex(tls_, bytes.data(), bytes.size(), &size));
    if (result != Io::done) return result;
    bytes.remove_prefix(size);
  }
  return Io::done;
}

Io ClientSocket::fail_to_connect(int error) {
  failure_ = {0, "connect_failed", errno_words(error)};
  if (error == ECONNREFUSED) failure_.type = "connection_refused";
  if (error == EMFILE || error == ENFILE) {
    failure_ = {0, "too_many_files", failure_.message + " in this client (raise ulimit -n)"};
  }
  return Io::failed;
}

Io ClientSocket::transfer_error(int error) {
  // The kernel tells the cause only once.
  if (!failure_.type.empty()) return Io::failed;
  if (error == ETIMEDOUT) {
    failure_ = {0, "tcp_timeout",
                "the server's host stopped taking or acknowledging data "
                "(AIPERF_HTTP_TCP_USER_TIMEOUT)"};
  } else {
    const bool reset = error == ECONNRESET || error == EPIPE;
    failure_ = {0, reset ? "connection_reset" : "network_error", errno_words(error)};
  }
  return Io::failed;
}

Io ClientSocket::tls_result(int result) {
  if (result == 1) return Io::done;
  const int error = errno;
  switch (SSL_get_error(tls_, result)) {
    case SSL_ERROR_WANT_READ:
      return Io::needs_read;
    case SSL_ERROR_WANT_WRITE:
      return Io::needs_write;
    case SSL_ERROR_ZERO_RETURN:
      return Io::closed;
    case SSL_ERROR_SYSCALL:
      ERR_clear_error();
      return transfer_error(error);
    default:
      failure_ = {0, "tls_error", openssl_words()};
      return Io::failed;
  }
}

}  // namespace reprise
