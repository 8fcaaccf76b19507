// A loopback server for tests of the client, which runs a script on a thread per connection.
#pragma once

#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace reprise {

// Self-signed.
class TestCertificate {
 public:
  // `names` is a subjectAltName, such as "DNS:localhost".
  explicit TestCertificate(const char* names) {
    const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key{
        EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free};
    const std::unique_ptr<X509, decltype(&X509_free)> owner{X509_new(), X509_free};
    X509* certificate = owner.get();
    X509_set_version(certificate, X509_VERSION_3);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "O", MBSTRING_ASC,
                               reinterpret_cast<const unsigned char*>("test"), -1, -1, 0);
    X509_set_issuer_name(certificate, X509_get_subject_name(certificate));
    X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, names);
    X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    X509_set_pubkey(certificate, key.get());
    X509_sign(certificate, key.get(), EVP_sha256());
    SSL_CTX_use_certificate(context.get(), certificate);
    SSL_CTX_use_PrivateKey(context.get(), key.get());

    const std::unique_ptr<BIO, decltype(&BIO_free)> memory{BIO_new(BIO_s_mem()), BIO_free};
    PEM_write_bio_X509(memory.get(), certificate);
    pem.resize(BIO_ctrl_pending(memory.get()));
    BIO_read(memory.get(), pem.data(), static_cast<int>(pem.size()));
  }

  std::shared_ptr<SSL_CTX> context{SSL_CTX_new(TLS_server_method()), SSL_CTX_free};
  std::string pem;
};

// The server's end of one connection. Every call blocks.
class Peer {
 public:
  Peer(int socket, int index, SSL_CTX* context) : number{index}, socket_{socket} {
    // Or closing with input unread would discard a short answer that the kernel still holds.
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (context == nullptr) return;
    tls_ = SSL_new(context);
    SSL_set_fd(tls_, socket);
    SSL_accept(tls_);
  }
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer() {
    SSL_free(tls_);
    close(socket_);
  }

  // These are false once the client has closed.
  bool read_head() {
    request.clear();
    while (request.find("\r\n\r\n") == std::string::npos) {
      if (!read_more()) return false;
    }
    return true;
  }

  bool read_request() {
    if (!read_head()) return false;
    const std::size_t size = request.find("\r\n\r\n") + 4 +
                             std::stoul(request.substr(request.find("Content-Length: ") + 16, 12));
    while (request.size() < size) {
      if (!read_more()) return false;
    }
    return true;
  }

  bool read_more() {
    std::array<char, 16384> bytes;
    const ssize_t size = tls_ ? SSL_read(tls_, bytes.data(), bytes.size())
                              : recv(socket_, bytes.data(), bytes.size(), 0);
    if (size > 0) request.append(bytes.data(), size);
    return size > 0;
  }

  void write(const std::string& bytes) {
    if (tls_) SSL_write(tls_, bytes.data(), static_cast<int>(bytes.size()));
    if (!tls_) send(socket_, bytes.data(), bytes.size(), 0);
  }

  void close_for_writing() const { shutdown(socket_, SHUT_WR); }

  void reset_on_close() const {
    const linger at_once{1, 0};
    setsockopt(socket_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  }

  std::string server_name() const {
    const char* name = SSL_get_servername(tls_, TLSEXT_NAMETYPE_host_name);
    return name ? name : "";
  }

  int number;  // Of this connection, from 0.
  std::string request;

 private:
  int socket_;
  SSL* tls_ = nullptr;
};

// Its destructor waits for the scripts, so destroy the client first.
class ScriptedServer {
 public:
  explicit ScriptedServer(std::function<void(Peer&)> script, SSL_CTX* tls = nullptr,
                          const char* host = "127.0.0.1")
      : script_{std::move(script)} {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host, "0", &hints, &found) != 0) return;
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address{found, freeaddrinfo};
    sockaddr* raw = address->ai_addr;
    listener_ = socket(raw->sa_family, SOCK_STREAM, 0);
    if (bind(listener_, raw, address->ai_addrlen) != 0 || listen(listener_, 1024) != 0) return;
    getsockname(listener_, raw, &address->ai_addrlen);
    std::array<char, NI_MAXSERV> service{};
    getnameinfo(raw, address->ai_addrlen, nullptr, 0, service.data(), service.size(),
                NI_NUMERICSERV);
    port = service.data();
    acceptor_ = std::jthread{[this, tls] { accept_all(tls); }};
  }

  ~ScriptedServer() {
    shutdown(listener_, SHUT_RDWR);
    if (acceptor_.joinable()) acceptor_.join();
    close(listener_);
  }

  std::string url() const { return "127.0.0.1:" + port; }

  std::string port;  // Empty if this machine has no such address.
  std::atomic<int> connections = 0;

 private:
  void accept_all(SSL_CTX* tls) {
    // For the server's threads only: the client must cope by itself.
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
    std::vector<std::jthread> peers;
    for (int socket = 0; (socket = accept(listener_, nullptr, nullptr)) >= 0;) {
      peers.emplace_back([this, socket, tls, number = connections++] {
        Peer peer{socket, number, tls};
        script_(peer);
      });
    }
  }

  std::function<void(Peer&)> script_;
  int listener_ = -1;
  std::jthread acceptor_;
};

}  // namespace reprise
