#include "replay/net/event_loop.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <utility>

#include "replay/net/asio_loop.hpp"

namespace reprise {
namespace {

void await_interrupt(EventLoop::Asio& asio) {
  asio.signals->async_wait([&asio](boost::system::error_code error, int) {
    if (error) return;
    await_interrupt(asio);
    asio.on_interrupt();
  });
}

}  // namespace

EventLoop::EventLoop(std::chrono::steady_clock::time_point origin)
    : origin_{origin}, asio_{std::make_unique<Asio>()} {}

EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto until_stopped = boost::asio::make_work_guard(asio_->io);
  asio_->io.run();
  asio_->io.restart();
}

void EventLoop::stop() { asio_->io.stop(); }

void EventLoop::post(std::function<void()> work) { boost::asio::post(asio_->io, std::move(work)); }

void EventLoop::on_interrupt(std::function<void()> handler) {
  asio_->on_interrupt = std::move(handler);
  if (asio_->signals) return;
  asio_->signals.emplace(asio_->io, SIGINT, SIGTERM);
  // A lost terminal too, except under nohup.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) asio_->signals->add(SIGHUP);
  await_interrupt(*asio_);
}

struct Timer::State {
  boost::asio::steady_timer timer;
  std::chrono::steady_clock::time_point origin;
  std::function<void()> on_due;
  // Asio cannot cancel a wait that has already expired, so each wait checks that it is the latest.
  std::uint64_t generation = 0;
};

Timer::Timer(EventLoop& loop, std::function<void()> on_due)
    : state_{std::make_shared<State>(
          State{boost::asio::steady_timer{loop.asio().io}, loop.origin(), std::move(on_due)})} {}

Timer::~Timer() { ++state_->generation; }

void Timer::set(Time due) {
  constexpr Duration kNever = std::chrono::hours{24 * 365 * 100};  // Time::max() would overflow.
  state_->timer.expires_at(state_->origin + std::min(due.time_since_epoch(), kNever));
  state_->timer.async_wait(
      [weak = std::weak_ptr{state_}, generation = ++state_->generation](boost::system::error_code) {
        const auto state = weak.lock();
        if (state && state->generation == generation) state->on_due();
      });
}

void Timer::cancel() {
  ++state_->generation;
  state_->timer.cancel();
}

}  // namespace reprise
