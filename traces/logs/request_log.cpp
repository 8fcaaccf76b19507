// Request logs hold whole prompts, so what two of them share is measured and not inferred.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/random.hpp"
#include "traces/logs/formats.hpp"
#include "traces/logs/gateway_record.hpp"
#include "traces/logs/models.hpp"
#include "traces/logs/prompt_tree.hpp"
#include "traces/logs/usage_check.hpp"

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
  Tokens cached;
  bool later_pass = false;   // Of a response that took several.
  bool has_history = false;  // Its prompt holds a reply.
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
    reused_ = ids.size();
    ids.append({next_id_, added.n});
    next_id_ += added.n;
    by_prompt_[request.prompt] = earlier_.size();
    earlier_.emplace_back(&request, ids);
    return ids;
  }

  Blocks reused() const { return reused_; }  // Of the request added last.

  // The number of the request with the longest prompt that this one begins with.
  std::optional<std::size_t> longest_prefix_of(PromptNode node) const {
    for (; !PromptTree::is_root(node); node = tree_->parent(node)) {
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
  Blocks reused_;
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
      add(*record, file, log.where());
    }
  }

  void add_traces() {
    std::stable_sort(requests_.begin(), requests_.end(), [](const auto& a, const auto& b) {
      return std::tie(a.start, a.in, a.out, a.session) < std::tie(b.start, b.in, b.out, b.session);
    });
    for (const auto& session : sessions()) context_->add(trace(session));
    check_.report_to(context_->report);
    warn();
  }

 private:
  using GatewaySession = std::vector<const GatewayRequest*>;

  void add(const GatewayRecord& record, const Path& file, const Where& at) {
    GatewayRequest request{.file = &file,
                           .start = record.start,
                           .api_time = record.api_time,
                           .session = record.session,
                           .model = models_.keep(record.model),
                           .out = record.out,
                           .max_out = record.max_out,
                           .cached = record.cached};
    add_prompt(record, request, at);
    // Exports that overlap, or two logging hooks, give one call twice.
    const Key call = mix(mix(record.id, record.start.count()),
                         mix(request.prompt, record.api_time.value_or(Duration{}).count()));
    if (record.id != kNoKey && !calls_.insert(call).second) {
      return context_->report.skip("copies of requests that were logged twice", at);
    }
    if (request.has_history) histories_.insert(tree_.parent(request.prompt));
    const Tokens counted = std::max(tree_.length(request.prompt), Tokens{1});
    request.in = record.in.n > 0 ? record.in : counted;
    PromptNode replied = request.prompt;
    for (const PromptPart& part : record.reply) replied = tree_.append(replied, part.text);
    if (!request.out && !record.reply.empty()) {
      request.out = tree_.length(replied) - tree_.length(request.prompt);
    }
    if (record.response_id != kNoKey) stored_[record.response_id] = {replied, request.system};
    if (!record.passes.own.empty()) return add_passes(request, record.passes, at);
    // Tokenizers and chat templates differ by far less than this.
    constexpr Tokens kTemplate{256};
    unlike_text_.add(request.in > Tokens{3 * counted.n} + kTemplate ||
                         counted > Tokens{3 * request.in.n} + kTemplate,
                     file);
    requests_.push_back(request);
  }

  void add_prompt(const GatewayRecord& record, GatewayRequest& request, const Where& at) {
    const auto stored = stored_.find(record.continues);
    const bool resumes = stored != stored_.end();
    if (resumes) {
      std::tie(request.prompt, request.system) = stored->second;
    } else if (record.continues != kNoKey && record.continues != record.response_id) {
      context_->report.repair("requests whose previous response is not logged before them", at);
    }
    PromptNode asked = request.prompt;  // What the current run of the model's parts replies to.
    for (const PromptPart& part : record.prompt) {
      const bool system = part.from == PromptPart::From::system;
      if (resumes && system && &part == record.prompt.data()) continue;  // It is there already.
      const PromptNode before =
          std::exchange(request.prompt, tree_.append(request.prompt, part.text));
      if (system && request.system == before) request.system = request.prompt;
      if (part.from != PromptPart::From::assistant) {
        asked = request.prompt;
        continue;
      }
      request.has_history = true;
      Tokens& reply = replies_[asked];
      reply = std::max(reply, tree_.length(request.prompt) - tree_.length(asked));
    }
  }

  void add_passes(GatewayRequest request, const Passes& passes, const Where& at) {
    context_->report.skip(kForeignPasses, at, passes.foreign);
    const auto times = pass_times(passes.own, request.api_time.value_or(Duration{}));
    for (std::size_t i = 0; i < times.size(); ++i) {
      request.in = passes.own[i].in;
      request.out = passes.own[i].out;
      request.cached = passes.own[i].cached;
      request.api_time = times[i];
      request.later_pass = i > 0;
      requests_.push_back(request);
      request.start += times[i];
    }
  }

  // A request without a session id is in the session of the request whose messages it continues.
  // So is one with a new id, if that request's id is never used again: gateways make up an id for
  // each call or turn that brings none.
  std::vector<GatewaySession> sessions() const {
    std::unordered_map<Key, const GatewayRequest*> last_use;
    for (const GatewayRequest& request : requests_) last_use[request.session] = &request;
    std::vector<GatewaySession> all;
    std::unordered_map<Key, std::size_t> by_id;
    // Conversations may open alike, so each takes another of the requests with that prompt.
    std::unordered_map<PromptNode, std::vector<std::pair<Key, std::size_t>>> by_prompt;
    for (const GatewayRequest& request : requests_) {
      std::size_t session = all.size();
      PromptNode node = tree_.parent(request.prompt);
      while (!PromptTree::is_root(node) && !by_prompt.contains(node)) node = tree_.parent(node);
      if (const auto known = by_id.find(request.session); known != by_id.end()) {
        session = known->second;
      } else if (request.later_pass && by_prompt.contains(request.prompt)) {
        session = by_prompt[request.prompt].back().second;
      } else if (!PromptTree::is_root(node)) {
        auto& earlier = by_prompt[node];
        const auto [id, its_session] = earlier.back();
        if (request.session == kNoKey || id == kNoKey || last_use[id] < &request) {
          session = its_session;
          if (earlier.size() > 1) earlier.pop_back();
          if (request.session != kNoKey) {
            context_->report.repair("new session ids on requests that continue another session",
                                    {*request.file});
          }
        }
      }
      if (request.session != kNoKey) by_id[request.session] = session;
      if (!request.later_pass) by_prompt[request.prompt].emplace_back(request.session, session);
      if (session == all.size()) all.emplace_back();
      all[session].push_back(&request);
    }
    return all;
  }

  void warn() {
    std::vector<std::string>& warnings = context_->report.warnings;
    if (unlike_text_.is_common_among(std::ssize(requests_))) {
      warnings.push_back(fmt::format(
          "{} have a logged length over three times, or under a third of, that of their text, so "
          "what they share is a guess. The gateway probably cuts or redacts messages, or leaves "
          "out tools, images or cached tokens. Log whole requests.",
          unlike_text_.text()));
    }
    if (unlinked_.is_common_among(std::ssize(requests_))) {
      warnings.push_back(fmt::format(
          "{} hold earlier turns of a conversation, but share almost nothing with any request "
          "before them. {}",
          unlinked_.text(),
          4 * rewritten_ >= unlinked_.count
              ? "Their last message is probably changed in the next request, as when a reminder is "
                "appended to it, and no session id joins them. Log one id for each conversation."
              : "The start of the prompt probably changes with each request, as a time in the "
                "system prompt does, or the last message does, or the log holds only a sample of "
                "the requests."));
    }
    if (unrelated_.count > 0) {
      warnings.push_back(fmt::format(
          "{} open a conversation under a session id that a hundred or more such requests have. "
          "The id probably names a user or a job, and each id is replayed as one session. Remove "
          "it to replay them apart.",
          unrelated_.text()));
    }
  }

  // Whether it goes on from another request, less that one's last message. This joins no sessions:
  // unrelated conversations may open with the same examples.
  bool extends_a_history(const GatewayRequest& request) const {
    for (PromptNode node = tree_.parent(request.prompt); !PromptTree::is_root(node);) {
      node = tree_.parent(node);
      if (histories_.contains(node)) return true;
    }
    return false;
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
    std::int64_t continuing = 0;
    for (const GatewayRequest* request : session) {
      // A request had ended before the one that continues it, whatever a coarse clock says.
      if (const auto before = blocks.longest_prefix_of(tree_.parent(request->prompt))) {
        ++continuing;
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
      check_.add(request->in, request->cached, blocks.reused(), *request->file);
      const bool unlinked = request->has_history && 10 * blocks.reused().n < next.ids.size().n;
      unlinked_.add(unlinked, *request->file);
      if (unlinked && extends_a_history(*request)) ++rewritten_;
      made.entries.emplace_back(std::move(next));
    }
    check_.end_session();
    // An agent's session has side calls too, but most of its requests continue another.
    const auto opening = std::ssize(session) - continuing;
    unrelated_.add(opening >= 100 && opening > 4 * continuing, *first.file, opening);
    return made;
  }

  ReadContext* context_;
  PromptTree tree_;
  LoggedModels models_;
  std::vector<GatewayRequest> requests_;
  std::unordered_map<PromptNode, Tokens> replies_;  // By prompt, as a later request quotes them.
  // By response id: the prompt with its reply, and its system messages.
  std::unordered_map<Key, std::pair<PromptNode, PromptNode>> stored_;
  std::unordered_set<Key> calls_;
  UsageCheck check_{"Request log",
                    "Sessions share nothing with each other, so the likely cause is a prefix that "
                    "many have in common, or session ids that split a conversation."};
  Symptom unlike_text_;
  Symptom unlinked_;
  std::unordered_set<PromptNode> histories_;  // Prompts with a reply, less their last message.
  std::int64_t rewritten_ = 0;                // Of the unlinked requests, those that extend one.
  Symptom unrelated_;
};

}  // namespace

void read_request_logs(const std::vector<Path>& files, ReadContext& context) {
  RequestLogs logs{context};
  for (const Path& file : files) logs.read(file);
  logs.add_traces();
}

}  // namespace reprise::logs
