// Connections to servers, plain or TLS, that never block and that say when their bytes arrived.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "base/fetch.hpp"
#include "base/reply.hpp"
#include "base/url.hpp"
#include "replay/net/io_context.hpp"

namespace reprise {

enum class Io : std::uint8_t { done, blocked, closed, failed };

// Destroying it closes it, and its listener hears no more.
class Connection {
 public:
  enum class Event : std::uint8_t { connected, not_connected, readable, writable };

  struct Listener {
    virtual void on_event(Connection& connection, Event event) = 0;

   protected:
    ~Listener() = default;
  };

  struct Received {
    Io result = Io::done;
    std::string_view bytes;  // Under TLS there may be some, or none, whatever the result.
    Time read_at;
    Time arrived;          // Of the last of them.
    bool stamped = false;  // If not, `arrived` is `read_at`.
  };

  virtual ~Connection() = default;

  // Repeated at each event until it is done or failed.
  virtual Io handshake() = 0;

  // `readable` comes again only after a read or a handshake step. With `one_packet`, which costs
  // more, the read stops where the kernel has another arrival time.
  virtual Received read(std::span<char> buffer, bool one_packet) = 0;

  // While this is on, single events do not make the connection readable. Its end still does.
  virtual void set_batching(bool on) = 0;

  // Keeps what the kernel does not take, and is then blocked: flush() it once it is writable.
  virtual Io write(std::string_view bytes) = 0;
  virtual Io flush() = 0;

  Listener* listener = nullptr;
  Failure failure;  // After Io::failed or not_connected.
};

// Makes the connections of one thread.
class Connector {
 public:
  // Resolves the hosts, which blocks, and loads certificates. Throws InputError or RunError.
  Connector(IoContext& io, std::span<const Url> urls, const Access& access,
            Duration unacknowledged_limit);
  ~Connector();

  // At least one. An empty host is this machine.
  std::size_t addresses(std::size_t url) const;

  std::shared_ptr<Connection> connect(std::size_t url, std::size_t address, Connection::Listener&);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace reprise
