#include "metrics/records/sample_reader.hpp"

#include <set>

namespace reprise {

RecordsRead read_samples(const Path& folder,
                         const std::function<void(const Record&, const Sample&)>& each) {
  const Path file = folder / kRecordsFile;
  std::set<std::size_t> counting_urls;
  const auto note_url = [&](const Record& record) {
    const Reply& reply = record.reply;
    if (reply.outcome == Outcome::ok && reply.usage.cached) counting_urls.insert(record.url);
  };
  bool looked_ahead = false;
  return read_records(file, [&](const Record& record) {
    note_url(record);
    Sample sample{record};
    if (sample.ok() && sample.prompt.known() && !record.reply.usage.cached) {
      if (!looked_ahead && !counting_urls.contains(record.url)) {
        read_records(file, note_url);
        looked_ahead = true;
      }
      if (counting_urls.contains(record.url)) sample.cached = SmallCount{std::int64_t{0}};
    }
    each(record, sample);
  });
}

}  // namespace reprise
