// Mooncake and Qwen-Bailian: a row per request, already hashed, with one space of ids per file.
#include <algorithm>
#include <unordered_map>

#include "base/random.hpp"
#include "traces/logs/formats.hpp"
#include "traces/logs/records.hpp"

namespace reprise::logs {
namespace {

struct RowLayout {
  Tokens block_size;
  double ticks_per_second = 1;
};

struct HashedRow {
  Request request;
  Key chat = kNoKey;
  Key parent_chat = kNoKey;
  std::size_t line = 0;
};

// A cache can reuse a block only after the same prefix, and a file's ids need not reflect that.
class ChainedIds {
 public:
  BlockIds of(Field hash_ids) {
    BlockIds ids;
    Key prefix = kNoKey;
    for (const Field id : hash_ids.items()) {
      prefix = mix(prefix, id.key());
      ids.append({numbers_.try_emplace(prefix, std::ssize(numbers_)).first->second, 1});
    }
    return ids;
  }

 private:
  std::unordered_map<Key, BlockId> numbers_;
};

std::vector<HashedRow> read_rows(const Path& file, RowLayout layout, ReadReport& report) {
  JsonParser parser;
  Records records{file, parser, report};
  ChainedIds chained;
  std::vector<HashedRow> rows;
  while (const Field row = records.next()) {
    const double t = row["timestamp"].number().value_or(-1) / layout.ticks_per_second;
    const Tokens in = records.tokens(row["input_length"]);
    if (t < 0 || t > kMaxSeconds) {
      records.skip("rows without a usable timestamp");
    } else if (in.n == 0 || row["output_length"].number().value_or(-1) < 0) {
      records.skip("rows without an input or output length");
    } else {
      const Field parent = row["parent_chat_id"];
      rows.push_back({.request = {.t = t,
                                  .model = "model-1",
                                  .in = in,
                                  .out = records.tokens(row["output_length"]),
                                  .ids = chained.of(row["hash_ids"])},
                      .chat = row["chat_id"].key(),
                      .parent_chat = parent.number() == -1 ? kNoKey : parent.key(),
                      .line = records.source().where().line});
    }
  }
  return rows;
}

bool ids_fit(const Request& request, Tokens block_size) {
  return request.ids.empty() || request.ids.size() == whole_blocks(request.in, block_size) ||
         request.ids.size() == covering_blocks(request.in, block_size);
}

// Other tools write the same rows with other block sizes, and no row says which.
Tokens fitting_block_size(const std::vector<HashedRow>& rows, Tokens usual) {
  const auto fitting = [&rows](Tokens size) {
    return std::count_if(rows.begin(), rows.end(),
                         [size](const HashedRow& row) { return ids_fit(row.request, size); });
  };
  Tokens best = usual;
  for (Tokens size{16}; size.n <= 1024; size += size) {
    if (fitting(size) > std::max(fitting(best), std::ssize(rows) / 2)) best = size;
  }
  return best;
}

void put_in_time_order(std::vector<HashedRow>& rows) {
  std::stable_sort(rows.begin(), rows.end(), [](const HashedRow& a, const HashedRow& b) {
    return a.request.t < b.request.t;
  });
  // A clock that starts this late tells the date.
  constexpr double kDateSeconds = 1e8;
  if (rows.empty() || rows.front().request.t < kDateSeconds) return;
  const double origin = rows.front().request.t;
  for (HashedRow& row : rows) row.request.t = std::round((row.request.t - origin) * 1e6) / 1e6;
}

void read_hashed_file(const Path& file, RowLayout layout, ReadContext& context) {
  std::vector<HashedRow> rows = read_rows(file, layout, context.report);
  put_in_time_order(rows);
  const Trace empty{.block_size = fitting_block_size(rows, layout.block_size),
                    .shared_scope = context.new_scope()};
  std::vector<Trace> traces;
  std::unordered_map<Key, std::size_t> trace_of_chat;
  for (HashedRow& row : rows) {
    Request& request = row.request;
    if (!ids_fit(request, empty.block_size)) {
      context.report.repair("rows whose number of block ids does not fit their length",
                            {file, row.line});
      request.ids = request.ids.slice({}, covering_blocks(request.in, empty.block_size));
    }
    const auto parent = trace_of_chat.find(row.parent_chat);
    const std::size_t trace = parent == trace_of_chat.end() ? traces.size() : parent->second;
    if (trace == traces.size()) traces.push_back(empty);
    if (row.chat != kNoKey) trace_of_chat[row.chat] = trace;
    traces[trace].entries.emplace_back(std::move(request));
  }
  for (Trace& trace : traces) context.add(std::move(trace));
}

}  // namespace

void read_mooncake(const std::vector<Path>& files, ReadContext& context) {
  for (const Path& file : files) read_hashed_file(file, {Tokens{512}, 1000}, context);
}

void read_bailian(const std::vector<Path>& files, ReadContext& context) {
  for (const Path& file : files) read_hashed_file(file, {Tokens{16}, 1}, context);
}

}  // namespace reprise::logs
