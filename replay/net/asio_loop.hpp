// The Asio side of an EventLoop, for the source files of this folder.
#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>

#include <functional>
#include <optional>

#include "replay/net/event_loop.hpp"

namespace reprise {

struct EventLoop::Asio {
  boost::asio::io_context io{1};  // One thread runs it; any thread may post to it.
  std::optional<boost::asio::signal_set> signals;
  std::function<void()> on_interrupt;
};

}  // namespace reprise
