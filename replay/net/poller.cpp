#include "replay/net/poller.hpp"

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <sys/epoll.h>

#include <array>
#include <utility>

#include "replay/net/asio_loop.hpp"

namespace reprise {

struct Poller::State : std::enable_shared_from_this<State> {
  explicit State(EventLoop& loop) : set{loop.asio().io, epoll_create1(EPOLL_CLOEXEC)} {}

  void await() {
    set.async_wait(boost::asio::posix::descriptor_base::wait_read,
                   [weak = weak_from_this()](boost::system::error_code) {
                     const auto self = weak.lock();
                     if (!self) return;
                     self->poll();
                     self->await();
                   });
  }

  void poll() {
    const int count = epoll_wait(set.native_handle(), ready.data(), ready.size(), 0);
    for (int i = 0; i < count; ++i) {
      const std::uint32_t events = ready[i].events;
      on_ready(ready[i].data.ptr, (events & ~EPOLLOUT) != 0, (events & EPOLLOUT) != 0);
    }
    after_each_poll();
  }

  boost::asio::posix::stream_descriptor set;
  std::function<void(void*, bool, bool)> on_ready;
  std::function<void()> after_each_poll;
  std::array<epoll_event, 256> ready{};
  bool poll_posted = false;
};

Poller::Poller(EventLoop& loop, std::function<void(void*, bool, bool)> on_ready,
               std::function<void()> after_each_poll)
    : state_{std::make_shared<State>(loop)} {
  state_->on_ready = std::move(on_ready);
  state_->after_each_poll = std::move(after_each_poll);
  state_->await();
}

Poller::~Poller() = default;

bool Poller::watch(int socket, void* owner) {
  epoll_event event{EPOLLIN | EPOLLOUT, {.ptr = owner}};
  return epoll_ctl(state_->set.native_handle(), EPOLL_CTL_ADD, socket, &event) == 0;
}

void Poller::change(int socket, void* owner, Interest interest) {
  epoll_event event{0, {.ptr = owner}};
  if (interest != Interest::errors) event.events |= EPOLLIN;
  if (interest == Interest::reads_and_writes) event.events |= EPOLLOUT;
  epoll_ctl(state_->set.native_handle(), EPOLL_CTL_MOD, socket, &event);
}

void Poller::poll_soon() {
  if (std::exchange(state_->poll_posted, true)) return;
  boost::asio::post(state_->set.get_executor(), [weak = state_->weak_from_this()] {
    const auto state = weak.lock();
    if (!state) return;
    state->poll_posted = false;
    state->poll();
  });
}

}  // namespace reprise
