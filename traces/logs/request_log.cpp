// Request logs hold whole prompts, so what two of them share is measured and not inferred.
#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "traces/logs/formats.hpp"
#include "traces/logs/gateway_record.hpp"
#include "traces/logs/models.hpp"
#include "traces/logs/prompt_tree.hpp"

namespace reprise::logs {
namespace {

using PromptNode = PromptTree::Node;

struct GatewayRequest {
  const Path* file = nullptr;
  Duration start{};
  std::optional<Duration> api_time;
  Key session = kNoKey;
  std::string_view model;
  PromptNode prompt = 0;
  PromptNode system = 0;  // The prompt's leading system messages.
  Tokens in;
  std::optional<Tokens> out;
  Tokens max_out;
};

// Gives one session's requests their block ids, in time order. Lengths are the provider's, whose
// tokenizer and chat template are not ours, so a shared part is scaled as its prompt was.
class SessionBlocks {
 public:
  explicit SessionBlocks(const PromptTree& tree) : tree_{&tree} {}

  Blocks scaled(Tokens measured, const GatewayRequest& request) const {
    const double ratio = static_cast<double>(request.in.n) /
                         static_cast<double>(std::max(tree_->length(request.prompt), Tokens{1}).n);
    return whole_blocks({std::llround(static_cast<double>(measured.n) * ratio)}, kDefaultBlockSize);
  }

  BlockIds add(const GatewayRequest& request) {
    const Blocks size = whole_blocks(request.in, kDefaultBlockSize);
    const std::optional<std::size_t> before = longest_prefix_of(request.prompt);
    const BlockIds repeated = before ? earlier_[*before].second : BlockIds{};
    const BlockIds matched = match_blocks(request.prompt);
    BlockIds ids = (matched.size() > repeated.size() ? matched : repeated).slice({}, size);
    const Blocks added = size - ids.size();
    ids.append({next_id_, added.n});
    next_id_ += added.n;
    by_prompt_[request.prompt] = earlier_.size();
    earlier_.emplace_back(&request, ids);
    return ids;
  }

  // The number of the request with the longest prompt that this one begins with.
  std::optional<std::size_t> longest_prefix_of(PromptNode node) const {
    for (; !tree_->is_root(node); node = tree_->parent(node)) {
      const auto found = by_prompt_.find(node);
      if (found != by_prompt_.end()) return found->second;
    }
    return std::nullopt;
  }

 private:
  // Also notes the blocks that are new.
  BlockIds match_blocks(PromptNode prompt) {
    const std::vector<Key> hashes = tree_->block_hashes(prompt);
    for (Blocks count{std::ssize(hashes)}; count.n > 0; --count.n) {
      const auto [found, is_new] = by_block_.try_emplace(hashes[count.n - 1], earlier_.size());
      if (is_new) continue;
      const auto& [request, ids] = earlier_[found->second];
      return ids.slice({}, scaled(tokens_in(count, kDefaultBlockSize), *request));
    }
    return {};
  }

  const PromptTree* tree_;
  std::vector<std::pair<const GatewayRequest*, BlockIds>> earlier_;
  std::unordered_map<PromptNode, std::size_t> by_prompt_;
  std::unordered_map<Key, std::size_t> by_block_;
  BlockId next_id_ = 0;
};

class RequestLogs {
 public:
  explicit RequestLogs(ReadContext& context) : context_{&context}, tree_{context.tokenize} {}

  void read(const Path& file) {
    GatewayLog log{file, context_->report};
    while (const std::optional<GatewayRecord> record = log.next()) {
      if (record->in.n == 0 && !context_->tokenize) {
        context_->report.repair(
            "missing input counts, at 4 bytes a token (--tokenizer counts them)", log.where());
      }
      add(*record, file);
    }
  }

  void add_traces() {
    std::stable_sort(requests_.begin(), requests_.end(), [](const auto& a, const auto& b) {
      return std::tie(a.start, a.in, a.out, a.session) < std::tie(b.start, b.in, b.out, b.session);
    });
    for (const auto& session : sessions()) context_->add(trace(session));
  }

 private:
  using GatewaySession = std::vector<const GatewayRequest*>;

  void add(const GatewayRecord& record, const Path& file) {
    const PromptNode root = tree_.root(record.session);
    GatewayRequest request{.file = &file,
                           .start = record.start,
                           .api_time = record.api_time,
                           .session = record.session,
                           .model = models_.keep(record.model),
                           .prompt = root,
                           .system = root,
                           .out = record.out,
                           .max_out = record.max_out};
    for (const PromptPart& part : record.prompt) {
      const PromptNode before =
          std::exchange(request.prompt, tree_.append(request.prompt, part.text));
      if (part.from == PromptPart::From::system && request.system == before)
        request.system = request.prompt;
      if (part.from == PromptPart::From::assistant) {
        Tokens& reply = replies_[before];
        reply = std::max(reply, tree_.length(request.prompt) - tree_.length(before));
      }
    }
    request.in = record.in.n > 0 ? record.in : std::max(tree_.length(request.prompt), Tokens{1});
    if (!request.out && !record.reply.empty())
      request.out = Tokens{std::ssize(tree_.tokens(record.reply))};
    requests_.push_back(request);
  }

  // A request without a session id is in the session of the request whose messages it continues.
  std::vector<GatewaySession> sessions() const {
    std::vector<GatewaySession> all;
    std::unordered_map<Key, std::size_t> by_id;
    std::unordered_map<PromptNode, std::size_t> by_prompt;
    for (const GatewayRequest& request : requests_) {
      std::size_t session = all.size();
      if (request.session != kNoKey) {
        session = by_id.try_emplace(request.session, session).first->second;
      } else {
        PromptNode node = tree_.parent(request.prompt);
        while (!tree_.is_root(node) && !by_prompt.contains(node)) node = tree_.parent(node);
        if (!tree_.is_root(node)) session = by_prompt.at(node);
        by_prompt[request.prompt] = session;
      }
      if (session == all.size()) all.emplace_back();
      all[session].push_back(&request);
    }
    return all;
  }

  // max_tokens alone would not do: a replay generates every token that it is told to.
  Tokens output_of(const GatewayRequest& request) {
    constexpr Tokens kUsualOutput{256};
    if (request.out) return *request.out;
    if (const auto reply = replies_.find(request.prompt); reply != replies_.end())
      return reply->second;
    context_->report.repair("missing output counts, as max_tokens but at most 256",
                            {*request.file});
    return request.max_out.n > 0 ? std::min(request.max_out, kUsualOutput) : kUsualOutput;
  }

  Trace trace(const GatewaySession& session) {
    const GatewayRequest& first = *session.front();
    SessionBlocks blocks{tree_};
    PublicModels models{context_->report, *first.file};
    const Blocks system = std::min(blocks.scaled(tree_.length(first.system), first),
                                   whole_blocks(first.in - Tokens{1}, kDefaultBlockSize));
    Trace made{.system_tokens = tokens_in(system, kDefaultBlockSize)};
    for (const GatewayRequest* request : session) {
      // A request had ended before the one that continues it, whatever a coarse clock says.
      if (const auto before = blocks.longest_prefix_of(tree_.parent(request->prompt))) {
        std::optional<double>& api_time = std::get<Request>(made.entries[*before]).api_time;
        if (api_time)
          api_time = std::min(*api_time, to_seconds(request->start - session[*before]->start));
      }
      Request next{.t = to_seconds(request->start - first.start),
                   .model = models.name(request->model),
                   .in = request->in,
                   .out = output_of(*request),
                   .ids = blocks.add(*request)};
      if (request->api_time) next.api_time = to_seconds(*request->api_time);
      made.entries.emplace_back(std::move(next));
    }
    return made;
  }

  ReadContext* context_;
  PromptTree tree_;
  LoggedModels models_;
  std::vector<GatewayRequest> requests_;
  std::unordered_map<PromptNode, Tokens> replies_;  // By prompt, as a later request quotes them.
};

}  // namespace

void read_request_logs(const std::vector<Path>& files, ReadContext& context) {
  RequestLogs logs{context};
  for (const Path& file : files) logs.read(file);
  logs.add_traces();
}

}  // namespace reprise::logs
