#include "replay/run/workload/recorder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "metrics/records/background.hpp"
#include "metrics/summary/uncertainty.hpp"
#include "replay/run/workload/result_folder.hpp"
#include "traces/transcript.hpp"

namespace reprise {
namespace {

// Real text repeats the previous prompt to its last token, and a live reply after it.
Tokens reusable_text(const Plan& plan, TurnRef at, Tokens in_blocks, bool live_replies) {
  if (plan.form != PromptForm::real_text || at.turn == 0) return in_blocks;
  const Turn& before = plan.turn({at.conversation, at.turn - 1});
  const TextSegment* segment = plan.turn(at).text.get();
  while (segment != nullptr && segment != before.text.get()) segment = segment->before;
  if (segment == nullptr || in_blocks != tokens_in(before.ids.size(), plan.block_size))
    return in_blocks;
  return std::min(plan.turn(at).in, before.in + (live_replies ? before.out : Tokens{}));
}

}  // namespace

void describe_prompt(Record& record, const Corpus& corpus, const Send& send, Tokens reusable_blocks,
                     const RunSettings& settings) {
  const Plan& plan = corpus.plans[send.plan];
  record.reusable = reusable_text(plan, send.turn, reusable_blocks, settings.live_replies);
  const PromptOutline outline = plan.outline(send.turn);
  record.messages = outline.messages;
  if (settings.cache_bust == "none") {
    record.unmarked = record.planned_in;
  } else if (settings.cache_bust != "all" && outline.preamble.n > 0) {
    record.unmarked = outline.preamble;
  }
}

Recorder::Recorder(const Corpus& corpus, const WorkloadSettings& workload, RunInfo info,
                   Path folder)
    : corpus_{&corpus},
      info_{std::move(info)},
      folder_{claim_result_folder(std::move(folder))},
      identity_{info_.salt},
      schedule_{make_schedule(corpus, workload)},
      unlimited_{corpus.plans, std::max<std::size_t>(1, info_.models.size())},
      writer_{folder_ / kRecordsFile, info_.epoch_ns},
      look_{workload.look},
      look_times_{look_ ? look_times(info_.window) : std::vector<Duration>{}} {
  if (workload.session_rate) sessions_.emplace(folder_);
  save_run_info(folder_, info_);
  remember_corpus(corpus.checksum, workload.inputs);
}

const std::vector<Send>& Recorder::advance(Time now) {
  sends_.clear();
  look(now);
  schedule_->advance(now, sends_);
  for (const Send& send : sends_) in_flight_[send.number] = {send, unlimited_.add(send)};
  for (const std::uint64_t scope : schedule_->take_ended_scopes()) unlimited_.end_scope(scope);
  if (sessions_) sessions_->add(schedule_->take_ended_sessions());

  if (status().profiling_start && !info_.profiling_start) {
    info_.profiling_start = status().profiling_start;
    save_run_info(folder_, info_);
  }
  if (status().stage == Stage::over && info_.profiling_start && !info_.profiling_end) {
    info_.profiling_end = now;
  }
  return sends_;
}

void Recorder::on_reply(std::uint64_t number, Reply reply) {
  const InFlight request = in_flight_.extract(number).mapped();
  const Send& send = request.send;
  if (status().stage != Stage::over) {
    if (reply.outcome != Outcome::ok) last_failure_ = reply.failure;
    schedule_->inspect(reply);
    schedule_->on_done(reply.end, send, reply.outcome);
  }
  if (reply.outcome != Outcome::ok && !reply.first_token) unlimited_.remove(send);
  Record record = identity_.describe(send, corpus_->plans[send.plan], info_.urls.size());
  describe_prompt(record, *corpus_, send, request.reusable.tokens, info_.settings);
  record.reused_from = request.reusable.from;
  ++records_;
  record.reply = std::move(reply);
  writer_.add(std::move(record));
}

void Recorder::stop(Time now, Ending ending, const std::string& reason, Duration grace,
                    AbortCause cause) {
  if (status().stage == Stage::over && in_flight_.empty()) return;
  end_as(ending, reason, cause);
  schedule_->stop(now, grace);
}

void Recorder::look(Time now) {
  if (status().stage != Stage::profiling || !info_.profiling_start) return;
  if (!looking_.valid() && !look_times_.empty() &&
      now >= *info_.profiling_start + look_times_.front()) {
    looked_at_ = look_times_.front();
    look_times_.erase(look_times_.begin());
    looking_ = std::async(std::launch::async, [this]() -> std::optional<std::string> {
      become_background_thread();
      writer_.flush();
      try {
        return look_(folder_, looked_at_);
      } catch (const std::exception&) {
        return std::nullopt;  // What is wrong with the files will show in the result.
      }
    });
    if (info_.urls.empty()) looking_.wait();  // Virtual time can stand still.
  }
  if (!looking_.valid() || looking_.wait_for(Duration{}) != std::future_status::ready) return;
  if (const auto reason = looking_.get()) stop(now, Ending::stopped_early, *reason);
}

void Recorder::end_as(Ending ending, const std::string& reason, AbortCause cause) {
  if (ending_ == Ending::aborted || ending_ == ending) return;
  ending_ = ending;
  ending_reason_ = reason;
  info_.abort_cause = cause;
}

Summary Recorder::finish() {
  if (looking_.valid()) looking_.wait();
  writer_.close();
  if (std::string reason = status().abort_reason; !reason.empty()) {
    if (!last_failure_.type.empty()) {
      reason += fmt::format(" ({}: {})", last_failure_.type, printable(last_failure_.message));
    }
    end_as(Ending::aborted, reason);
  }
  if (!disk_failure().empty()) end_as(Ending::aborted, disk_failure(), AbortCause::disk);
  if (const std::string lost = sessions_ ? sessions_->flush() : ""; !lost.empty()) {
    end_as(Ending::aborted, lost, AbortCause::disk);
  }
  info_.records = records_;
  if (ending_ == Ending::stopped_early) info_.decided_after = looked_at_;
  info_.ending = ending_;
  info_.ending_reason = ending_reason_;
  return conclude_result(folder_, info_);
}

}  // namespace reprise
