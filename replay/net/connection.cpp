#include "replay/net/connection.hpp"

#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/error.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <netinet/tcp.h>

#include <algorithm>
#include <climits>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"
#include "replay/net/stamped_socket.hpp"
#include "replay/wire/arrival_clock.hpp"

namespace reprise {

namespace asio = boost::asio;

struct Connector::State {
  struct Host {
    Url url;
    std::vector<asio::ip::tcp::endpoint> addresses;
  };

  IoContext* io;
  Duration unacknowledged_limit;
  ArrivalClock clock;
  std::vector<Host> hosts;
  std::optional<asio::ssl::context> tls;
};

namespace {

Duration wall_clock() { return std::chrono::system_clock::now().time_since_epoch(); }

asio::ssl::context make_tls_context(const Access& access) {
  asio::ssl::context context{asio::ssl::context::tls_client};
  context.set_options(SSL_OP_NO_RENEGOTIATION);
  if (access.insecure) return context;
  context.set_verify_mode(asio::ssl::verify_peer);
  // As in curl, any certificate that the user trusts is enough, not only a root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context.native_handle()),
                              X509_V_FLAG_PARTIAL_CHAIN);
  boost::system::error_code error;
  if (access.ca_file.empty()) {
    context.set_default_verify_paths(error);
  } else if (context.load_verify_file(access.ca_file, error); error) {
    throw InputError{{access.ca_file},
                     "no certificate can be read from it",
                     "Give --cacert a file of certificates in PEM form."};
  }
  return context;
}

Failure connect_failure(boost::system::error_code error) {
  if (error.value() == EMFILE || error.value() == ENFILE) {
    return {0, "too_many_files", error.message() + " in this client (raise ulimit -n)"};
  }
  const bool refused = error == asio::error::connection_refused;
  return {0, refused ? "connection_refused" : "connect_failed", error.message()};
}

Failure transfer_failure(boost::system::error_code error) {
  if (error.category() != boost::system::system_category()) {
    return {0, "tls_error", error.message()};
  }
  if (error == asio::error::timed_out) {
    return {0, "tcp_timeout",
            "the server's host stopped taking or acknowledging data "
            "(AIPERF_HTTP_TCP_USER_TIMEOUT)"};
  }
  const bool reset = error == asio::error::connection_reset || error == asio::error::broken_pipe;
  return {0, reset ? "connection_reset" : "network_error", error.message()};
}

// It waits for readiness and then reads, so that all connections can share one buffer.
class AsioConnection final : public Connection,
                             public std::enable_shared_from_this<AsioConnection> {
 public:
  AsioConnection(Connector::State& shared, const Url& url)
      : shared_{&shared}, wire_{shared.io->asio()} {
    if (!url.tls || !shared.tls) return;
    SSL* ssl = tls_.emplace(wire_, *shared.tls).native_handle();
    // An address is checked as one, and is never sent as the server's name.
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), url.host.c_str()) != 1) {
      SSL_set1_host(ssl, url.host.c_str());
      SSL_set_tlsext_host_name(ssl, url.host.c_str());
    }
  }

  void connect(const asio::ip::tcp::endpoint& address) {
    protocol_ = address.protocol();
    socket().async_connect(address, [weak = weak_from_this()](Error error) {
      if (const auto self = weak.lock()) self->on_connect(error);
    });
  }

  Io handshake() override {
    if (!tls_) return Io::done;
    Error error;
    wire_.allow_read(false);
    tls_->handshake(asio::ssl::stream_base::client, error);
    const Io result = after_read(error);
    if (result == Io::done || result == Io::blocked) {
      flush();
      return result;
    }
    const long verdict = SSL_get_verify_result(tls_->native_handle());
    if (verdict != X509_V_OK && SSL_get_verify_mode(tls_->native_handle()) != SSL_VERIFY_NONE) {
      failure = {0, "tls_certificate",
                 std::string{X509_verify_cert_error_string(verdict)} +
                     " (--cacert names whom to trust; --insecure skips the check)"};
    } else {
      const std::string cause = result == Io::closed ? "the server closed" : failure.message;
      failure = {0, "tls_error", "no TLS handshake: " + cause + " (is this port plain http?)"};
    }
    return Io::failed;
  }

  Received read(std::span<char> buffer, bool one_packet) override {
    const asio::mutable_buffer into{buffer.data(), buffer.size()};
    Error error;
    wire_.allow_read(one_packet);
    std::size_t size = tls_ ? 0 : wire_.read_some(into, error);
    // One read of the socket may hold several records, and nothing would announce them again.
    while (tls_ && !error && size < into.size()) size += tls_->read_some(into + size, error);
    if (wire_.got_bytes && error == asio::error::would_block) error.clear();
    const Duration wall = wall_clock();
    const Time now = shared_->io->now();
    const Time arrived = shared_->clock.arrival(wire_.stamp, wall, now);
    return {after_read(error), {buffer.data(), size}, now, arrived, arrived != now};
  }

  void set_batching(bool on) override {
    if (std::exchange(batching_, on) != on) set_option(SOL_SOCKET, SO_RCVLOWAT, on ? 32 << 10 : 1);
  }

  Io write(std::string_view bytes) override {
    Error error;
    if (tls_) {
      asio::write(*tls_, asio::buffer(bytes), error);
    } else {
      wire_.write_some(asio::buffer(bytes), error);
    }
    return error ? fail(error) : after_write();
  }

  Io flush() override {
    wire_.flush();
    return after_write();
  }

 private:
  using Error = boost::system::error_code;

  StampedSocket::lowest_layer_type& socket() { return wire_.lowest_layer(); }

  void set_option(int level, int name, int value) {
    setsockopt(socket().native_handle(), level, name, &value, sizeof value);
  }

  void on_connect(Error error) {
    if (error) {
      failure = connect_failure(error);
      return listener->on_event(*this, Event::not_connected);
    }
    set_option(IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(SOL_SOCKET, SO_TIMESTAMPNS, 1);
    // Probes reveal a host that died during a long prefill.
    set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(IPPROTO_TCP, TCP_KEEPIDLE, 60);
    set_option(IPPROTO_TCP, TCP_KEEPINTVL, 30);
    set_option(IPPROTO_TCP, TCP_USER_TIMEOUT,
               static_cast<int>(std::min<double>(to_ms(shared_->unacknowledged_limit), INT_MAX)));
    stop_polling_for_writes();
    wait_for(Event::readable);
    listener->on_event(*this, Event::connected);
  }

  // Once Asio has waited to write, it polls for that for good, and each wait for a token would
  // then wake the loop in vain. Only a new registration undoes it.
  void stop_polling_for_writes() {
    Error ignored;
    socket().assign(protocol_, socket().release(ignored), ignored);
    socket().non_blocking(true, ignored);
  }

  // An error or a cancellation passes for the event: the read or write that follows will tell.
  void wait_for(Event event) {
    const bool reading = event == Event::readable;
    if (std::exchange(reading ? reading_ : writing_, true)) return;
    const auto type = reading ? asio::socket_base::wait_read : asio::socket_base::wait_write;
    socket().async_wait(type, [weak = weak_from_this(), event, reading](Error /*error*/) {
      const auto self = weak.lock();
      if (!self) return;
      (reading ? self->reading_ : self->writing_) = false;
      if (!reading) self->stop_polling_for_writes();
      self->listener->on_event(*self, event);
    });
  }

  Io after_read(Error error) {
    if (!error || error == asio::error::would_block) {
      wait_for(Event::readable);
      return error ? Io::blocked : Io::done;
    }
    if (wire_.first_error) return fail(wire_.first_error);
    // Many servers close without TLS's notice. HTTP and the last event reveal a cut reply.
    const bool closed = error == asio::error::eof || error == asio::ssl::error::stream_truncated;
    return closed ? Io::closed : fail(error);
  }

  Io after_write() {
    if (wire_.first_error) return fail(wire_.first_error);
    if (wire_.unsent.empty()) return Io::done;
    wait_for(Event::writable);
    return Io::blocked;
  }

  Io fail(Error error) {
    failure = transfer_failure(error);
    return Io::failed;
  }

  Connector::State* shared_;
  StampedSocket wire_;
  std::optional<asio::ssl::stream<StampedSocket&>> tls_;
  asio::ip::tcp protocol_ = asio::ip::tcp::v4();
  bool reading_ = false;  // Whether a wait is pending.
  bool writing_ = false;
  bool batching_ = false;
};

}  // namespace

Connector::Connector(IoContext& io, std::span<const Url> urls, const Access& access,
                     Duration unacknowledged_limit)
    : state_{std::make_unique<State>(State{&io, unacknowledged_limit, {wall_clock(), io.now()}})} {
  asio::ip::tcp::resolver resolver{io.asio()};
  for (const Url& url : urls) {
    boost::system::error_code error;
    const auto found =
        resolver.resolve(url.host, url.port, asio::ip::resolver_base::numeric_service, error);
    if (error) {
      throw RunError{"cannot find the host " + printable(url.host) + ": " + error.message(),
                     "Check the name in --url."};
    }
    state_->hosts.push_back({url, {found.begin(), found.end()}});
    if (url.tls && !state_->tls) state_->tls = make_tls_context(access);
  }
}

Connector::~Connector() = default;

std::size_t Connector::addresses(std::size_t url) const {
  return state_->hosts[url].addresses.size();
}

std::shared_ptr<Connection> Connector::connect(std::size_t url, std::size_t address,
                                               Connection::Listener& listener) {
  const State::Host& host = state_->hosts[url];
  auto connection = std::make_shared<AsioConnection>(*state_, host.url);
  connection->listener = &listener;
  connection->connect(host.addresses[address]);
  return connection;
}

}  // namespace reprise
