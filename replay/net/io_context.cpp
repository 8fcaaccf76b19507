#include "replay/net/io_context.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include <csignal>
#include <cstdint>
#include <utility>

#include "base/error.hpp"

namespace reprise {

struct IoContext::State {
  void wait_for_signal() {
    signals.async_wait([this](boost::system::error_code error, int /*signal*/) {
      if (error) return;
      wait_for_signal();
      on_interrupt();
    });
  }

  // Other threads only post and stop, so the sockets need no locks.
  boost::asio::io_context io{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  boost::asio::executor_work_guard<decltype(io)::executor_type> until_stopped{io.get_executor()};
  boost::asio::signal_set signals{io};
  std::function<void()> on_interrupt;
};

IoContext::IoContext(std::chrono::steady_clock::time_point origin) try
    : origin_{origin}, state_{std::make_unique<State>()} {
} catch (const boost::system::system_error& error) {
  throw RunError{"cannot start an event loop: " + error.code().message(),
                 "Raise ulimit -n, or lower --threads."};
}

IoContext::~IoContext() = default;

boost::asio::io_context& IoContext::asio() { return state_->io; }

void IoContext::run() {
  asio().run();
  asio().restart();
}

void IoContext::stop() { asio().stop(); }

void IoContext::post(std::function<void()> work) { boost::asio::post(asio(), std::move(work)); }

void IoContext::on_interrupt(std::function<void()> handler) {
  state_->on_interrupt = std::move(handler);
  state_->signals.add(SIGINT);
  state_->signals.add(SIGTERM);
  // Under nohup a lost terminal is no interrupt.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) state_->signals.add(SIGHUP);
  state_->wait_for_signal();
}

struct Timer::State {
  IoContext* io;
  boost::asio::steady_timer timer;
  std::function<void()> on_due;
  Time due = Time::max();
  std::uint64_t generation = 0;  // Asio cannot cancel a handler that is already queued.
};

Timer::Timer(IoContext& io, std::function<void()> on_due)
    : state_{std::make_shared<State>(
          State{&io, boost::asio::steady_timer{io.asio()}, std::move(on_due)})} {}

Timer::~Timer() = default;

void Timer::fire_by(Time due) {
  if (due >= state_->due) return;
  state_->due = due;
  auto fire = [weak = std::weak_ptr{state_}, generation = ++state_->generation](auto...) {
    const auto state = weak.lock();
    if (!state || state->generation != generation) return;
    state->due = Time::max();
    state->on_due();
  };
  if (due == Time::min()) return boost::asio::post(state_->io->asio(), std::move(fire));
  state_->timer.expires_at(state_->io->origin() + due.time_since_epoch());
  state_->timer.async_wait(std::move(fire));
}

}  // namespace reprise
