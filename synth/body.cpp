#include "synth/body.hpp"

#include <algorithm>
#include <array>

#include "base/random.hpp"

namespace reprise {

Body::Body(const TextPool& pool, const Plan& plan, TurnRef turn, std::string_view cache_bust)
    : pool_{&pool},
      plan_{&plan},
      turn_{turn},
      cache_bust_{cache_bust},
      scope_{plan.shared_scope.empty() ? pool.scope(plan.trace_id)
                                       : mix(pool.scope(plan.shared_scope))},
      messages_{plan.messages(turn)},
      first_user_message_(std::ranges::find(messages_, Role::user, &Message::role) -
                          messages_.begin()) {
  std::int64_t end = 0;
  for (const BlockIds::Run& run : plan.turn(turn).ids.runs()) run_ends_.push_back(end += run.count);
}

void Body::add(std::string_view json) {
  literals_ += json;
  parts_.back().literal_end = literals_.size();
  size_ += json.size();
}

void Body::add_text(std::size_t message) { add_message(message, Spelling::text); }
void Body::add_token_ids(std::size_t message) { add_message(message, Spelling::token_ids); }

void Body::add_message(std::size_t message, Spelling spelling) {
  std::size_t skip = spelling == Spelling::token_ids ? 1 : 0;  // The first comma.
  if (message == first_user_message_ && !cache_bust_.empty()) {
    add(pool_->marker(cache_bust_, spelling).substr(skip));
    skip = 0;
  }
  const Message& planned = messages_[message];
  const auto& runs = plan_->turn(turn_).ids.runs();
  std::size_t run = std::ranges::upper_bound(run_ends_, planned.begin.n) - run_ends_.begin();
  for (std::int64_t at = planned.begin.n; at < planned.end.n; at = run_ends_[run++]) {
    const std::int64_t offset = at - (run_ends_[run] - runs[run].count);
    const auto count = static_cast<std::uint64_t>(std::min(planned.end.n, run_ends_[run]) - at);
    add_stretch({spelling, scope_, static_cast<std::uint64_t>(runs[run].first) + offset, count,
                 plan_->block_size, plan_->block_size},
                skip);
  }
  if (planned.tail > Tokens{}) add_stretch(tail(planned, spelling), skip);
}

Stretch Body::tail(const Message& message, Spelling spelling) const {
  Stretch stretch{.spelling = spelling, .block_size = plan_->block_size, .tokens = message.tail};
  const BlockIds next = plan_->turn(turn_).ids.slice(message.end, message.end + Blocks{1});
  if (!plan_->shared_scope.empty() && !next.empty()) {
    stretch.scope = scope_;
    stretch.first = next.runs().front().first;
  } else {
    stretch.scope = mix(mix(pool_->scope(plan_->trace_id), turn_.conversation), turn_.turn);
  }
  return stretch;
}

void Body::add_stretch(const Stretch& stretch, std::size_t& skip) {
  parts_.back().stretch = stretch;
  parts_.back().skip = skip;
  parts_.push_back({.literal_end = literals_.size()});
  size_ += pool_->size(stretch) - skip;
  skip = 0;
}

std::size_t Body::read(std::span<char> out) {
  std::size_t done = 0;
  while (done < out.size() && at_.part < parts_.size()) {
    const Part& part = parts_[at_.part];
    const std::span<char> room = out.subspan(done);
    if (!at_.held.empty()) {
      const std::size_t count = at_.held.copy(room.data(), room.size());
      at_.held.erase(0, count);
      done += count;
    } else if (at_.literal < part.literal_end) {
      const std::size_t count = std::min(room.size(), part.literal_end - at_.literal);
      done += literals_.copy(room.data(), count, at_.literal);
      at_.literal += count;
    } else if (at_.cursor.block < part.stretch.count) {
      done += read_stretch(part, room);
    } else {
      ++at_.part;
      at_.cursor = {};
    }
  }
  return done;
}

std::size_t Body::read_stretch(const Part& part, std::span<char> out) {
  const std::size_t skip = at_.cursor.block == 0 && at_.cursor.cell == 0 ? part.skip : 0;
  if (skip == 0 && out.size() >= TextPool::kMaxCellBytes) {
    return pool_->write(part.stretch, at_.cursor, out);
  }
  std::array<char, TextPool::kMaxCellBytes> cell;
  const std::size_t size = pool_->write(part.stretch, at_.cursor, cell);
  at_.held.assign(cell.data() + skip, size - skip);
  return 0;
}

void Body::rewind() { at_ = {}; }

std::string Body::text() {
  std::string whole(size_, '\0');
  rewind();
  read(whole);
  rewind();
  return whole;
}

}  // namespace reprise
