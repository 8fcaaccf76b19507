// The little of MPI that a run needs. It is built as a module that is loaded only under a
// launcher, so the program itself runs on machines without MPI.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace reprise {

// Use it on one thread only, the one that opened it.
class Transport {
 public:
  struct Received {
    std::size_t from;
    std::string bytes;
  };

  virtual ~Transport() = default;

  virtual std::size_t rank() const = 0;
  virtual std::size_t size() const = 0;

  // Neither blocks. What one rank sends to another arrives in order.
  virtual void send(std::size_t to, std::string bytes) = 0;
  virtual std::optional<Received> receive() = 0;

  // Waits for all ranks, so it must be left out when one has died.
  virtual void finalize() = 0;
};

// The module's one entry point. The caller owns the result.
extern "C" Transport* reprise_open_transport();

}  // namespace reprise
