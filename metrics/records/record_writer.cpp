#include "metrics/records/record_writer.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "metrics/records/background.hpp"
#include "metrics/records/line_file.hpp"

namespace reprise {

class RecordWriter::Worker {
 public:
  Worker(const Path& file, std::int64_t epoch_ns)
      : file_{std::in_place, file}, epoch_ns_{epoch_ns}, thread_{[this] { run(); }} {}

  void add(Record record) {
    const std::size_t bytes = kRecordBytes + record.reply.failure.message.size() +
                              record.reply.gaps_us.capacity() * sizeof(std::uint32_t);
    std::unique_lock lock{mutex_};
    room_.wait(lock, [this] { return queued_bytes_ < kQueueBytes; });
    if (closing_) return;
    queue_.push_back(std::move(record));
    ++added_;
    queued_bytes_ += bytes;
    // A live run never gets here, so it makes no system call.
    if (queued_bytes_ >= kWakeBytes) work_.notify_one();
  }

  std::string failure() const {
    const std::lock_guard lock{mutex_};
    return failure_;
  }

  void flush() {
    std::unique_lock lock{mutex_};
    wanted_ = added_;
    work_.notify_one();
    room_.wait(lock, [this, wanted = wanted_] { return written_ >= wanted; });
  }

  void close() {
    {
      const std::lock_guard lock{mutex_};
      closing_ = true;
    }
    work_.notify_one();
    if (thread_.joinable()) thread_.join();
    file_.reset();
  }

 private:
  static constexpr std::size_t kRecordBytes = sizeof(Record) + 256;  // With its ids.
  static constexpr std::size_t kQueueBytes = 16 << 20;  // As much again may be in writing.
  static constexpr std::size_t kWakeBytes = 1 << 20;
  static constexpr std::size_t kWriteBytes = 64 << 10;
  // Often, so that each burst of work is short.
  static constexpr std::chrono::milliseconds kPeriod{50};

  void run() {
    become_background_thread();
    std::deque<Record> batch;
    for (bool last = false; !last; batch.clear()) {
      std::unique_lock lock{mutex_};
      work_.wait_for(lock, kPeriod, [this] {
        return closing_ || wanted_ > written_ || queued_bytes_ >= kWakeBytes;
      });
      last = closing_;
      batch.swap(queue_);
      queued_bytes_ = 0;
      lock.unlock();
      room_.notify_all();
      write(batch);
      lock.lock();
      written_ += batch.size();
      room_.notify_all();
    }
  }

  void write(const std::deque<Record>& batch) {
    // Only this thread changes failure_, so it may read it without the lock.
    for (auto next = batch.begin(); next != batch.end() && failure_.empty();) {
      lines_.clear();
      while (next != batch.end() && lines_.size() < kWriteBytes) {
        append_record_line(*next++, epoch_ns_, lines_);
      }
      if (std::string problem = file_->append(lines_); !problem.empty()) {
        const std::lock_guard lock{mutex_};
        failure_ = std::move(problem);
      }
    }
  }

  std::optional<LineFile> file_;
  std::int64_t epoch_ns_;
  std::string lines_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable room_;
  std::deque<Record> queue_;
  std::size_t queued_bytes_ = 0;
  std::uint64_t added_ = 0;  // Records, like the next two.
  std::uint64_t wanted_ = 0;
  std::uint64_t written_ = 0;
  bool closing_ = false;
  std::string failure_;

  std::thread thread_;
};

RecordWriter::RecordWriter(const Path& file, std::int64_t epoch_ns)
    : worker_{std::make_unique<Worker>(file, epoch_ns)} {}
RecordWriter::~RecordWriter() { close(); }
void RecordWriter::add(Record record) { worker_->add(std::move(record)); }
std::string RecordWriter::failure() const { return worker_->failure(); }
void RecordWriter::flush() { worker_->flush(); }
void RecordWriter::close() { worker_->close(); }

}  // namespace reprise
