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
  std::optional<std::size_t> follows;  // The row before it with its session_id.
  bool says_whole = false;             // That it is a whole prompt, and not just the new turn.
};

// A cache can reuse a block only after the same prefix, and a file's ids need not reflect that.
class ChainedIds {
 public:
  BlockIds of(Field hash_ids) {
    BlockIds ids;
    Key prefix = kNoKey;
    for (const Field id : hash_ids.items()) {
      prefix = mix(prefix, id.key());
      const auto [number, is_new] = numbers_.try_emplace(prefix, next_);
      if (is_new) ++next_;
      ids.append({number->second, 1});
    }
    return ids;
  }

  BlockIds::Run fresh(Blocks count) {
    next_ += count.n;
    return {next_ - count.n, count.n};
  }

 private:
  std::unordered_map<Key, BlockId> numbers_;
  BlockId next_ = 0;
};

Key row_id(Field id) { return id.number() == -1 ? kNoKey : id.key(); }

std::vector<HashedRow> read_rows(const Path& file, RowLayout layout, ChainedIds& chained,
                                 ReadReport& report) {
  JsonParser parser;
  Records records{file, parser, report};
  std::unordered_map<Key, std::size_t> last_of_session;
  std::vector<HashedRow> rows;
  while (const Field row = records.next()) {
    const Key session = row["chat_id"] ? kNoKey : row_id(row["session_id"]);
    const auto last = last_of_session.find(session);
    const auto follows = last == last_of_session.end() ? std::nullopt : std::optional{last->second};
    double t = row["timestamp"].number().value_or(-1) / layout.ticks_per_second;
    if (session != kNoKey && !row["timestamp"]) {
      const Field delay = row["delay"] | row["delay_ms"];
      t = std::max(delay.number().value_or(0), 0.0) / 1000 +
          (follows ? rows[*follows].request.t : 0);
    }
    if (follows && t >= 0) t = std::max(t, rows[*follows].request.t);
    const Tokens in = records.tokens(row["input_length"]);
    if (t < 0 || t > kMaxSeconds) {
      records.skip("rows without a usable timestamp");
    } else if (in.n == 0 || row["output_length"].number().value_or(-1) < 0) {
      records.skip("rows without an input or output length");
    } else {
      if (session != kNoKey) last_of_session[session] = rows.size();
      rows.push_back({.request = {.t = t,
                                  .model = "model-1",
                                  .in = in,
                                  .out = records.tokens(row["output_length"]),
                                  .ids = chained.of(row["hash_ids"])},
                      .chat = session != kNoKey ? session : row["chat_id"].key(),
                      .parent_chat = session != kNoKey ? session : row_id(row["parent_chat_id"]),
                      .line = records.source().where().line,
                      .follows = follows,
                      .says_whole = row["context_mode"].text().starts_with("message_array")});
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

// In AIPerf's dialect a session's row is only the new turn. Other tools add a session_id to whole
// prompts, which shows in their ids: each row then begins with the blocks of the last.
bool rows_are_turns(const std::vector<HashedRow>& rows, Tokens block_size) {
  std::int64_t votes = 0;
  bool voted = false;
  bool abstained = false;
  for (const HashedRow& row : rows) {
    if (!row.follows) continue;
    const Request& before = rows[*row.follows].request;
    const Blocks shared = common_prefix(before.ids, row.request.ids);
    const bool repeats = shared.n > 0 && 2 * shared.n >= whole_blocks(before.in, block_size).n;
    const bool whole = row.says_whole || repeats;
    if (!whole && before.in < block_size) {
      abstained = true;  // There was no block to repeat.
    } else {
      voted = true;
      votes += whole ? -1 : 1;
    }
  }
  return voted ? votes > 0 : abstained;
}

// A turn is sent after the session's earlier prompts and replies.
void prepend_history(std::vector<HashedRow>& rows, Tokens block_size, ChainedIds& chained) {
  const auto fill = [&](Request& request) {
    const Blocks size = whole_blocks(request.in, block_size);
    request.ids = request.ids.slice({}, size);
    request.ids.append(chained.fresh(size - request.ids.size()));
  };
  for (HashedRow& row : rows) {
    if (!row.follows) continue;
    Request& before = rows[*row.follows].request;
    fill(before);
    row.request.in += before.in + before.out;
    row.request.ids = before.ids;
    fill(row.request);
  }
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
  ChainedIds chained;
  std::vector<HashedRow> rows = read_rows(file, layout, chained, context.report);
  Trace empty{.block_size = fitting_block_size(rows, layout.block_size),
              .shared_scope = context.new_scope()};
  if (rows_are_turns(rows, empty.block_size)) {
    const auto unhashed = [](const HashedRow& row) { return row.request.ids.empty(); };
    if (std::ranges::all_of(rows, unhashed)) empty.block_size = kDefaultBlockSize;
    prepend_history(rows, empty.block_size, chained);
    context.report.notes.emplace_back(
        "Rows with a session_id were read as new turns, each sent after its session's history");
  }
  put_in_time_order(rows);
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
