// What each engine calls its metrics, and how its cache hits follow from them.
#include <fmt/core.h>

#include <array>
#include <optional>

#include "base/statistics.hpp"
#include "metrics/server/history.hpp"

namespace reprise {
namespace {

using MaybeNumber = std::optional<double>;

MaybeNumber divided(MaybeNumber part, MaybeNumber whole) {
  return part && whole ? ratio(*part, *whole) : std::nullopt;
}

// The series of one engine, by name without its prefix, over the whole window or in one slice.
class EngineSeries {
 public:
  EngineSeries(const ServerHistory& history, std::string_view prefix) : slices_{history.slices} {
    for (const SeriesHistory& one : history.series) {
      const std::string_view name = one.series.name;
      if (name.starts_with(prefix)) by_name_[name.substr(prefix.size())].push_back(&one);
    }
  }

  bool empty() const { return by_name_.empty(); }
  void select(std::optional<std::size_t> slice) { slice_ = slice; }

  // Of a counter, or of a histogram's sum, over all series or those that have the label's value.
  MaybeNumber growth(std::string_view name, const char* label = nullptr,
                     std::string_view value = {}, SeriesKind kind = SeriesKind::counter) const {
    MaybeNumber sum;
    each(name, kind, slice_, [&](const Series& series, const Tally& tally) {
      if (label != nullptr) {
        const auto found = series.labels.find(label);
        if (found == series.labels.end() || found->second != value) return;
      }
      sum = sum.value_or(0) + tally.sum;
    });
    return sum;
  }

  // Of a gauge, leaving out the slices in which it was below `least`, as it is on an idle worker.
  MaybeNumber mean(std::string_view name, double least = 0) const {
    Tally all;
    for (std::size_t i = slice_.value_or(0); i < (slice_ ? *slice_ + 1 : slices_); ++i) {
      each(name, SeriesKind::gauge, i, [&](const Series&, const Tally& tally) {
        if (tally.min < least) return;
        all.count += tally.count;
        all.sum += tally.sum;
      });
    }
    return ratio(all.sum, static_cast<double>(all.count));
  }

  // Of a gauge, with the workers' values either summed or the largest taken.
  std::optional<GaugeRange> range(std::string_view name, bool summed) const {
    double sum = 0;
    double weight = 0;
    double max = 0;
    for (std::size_t i = slice_.value_or(0); i < (slice_ ? *slice_ + 1 : slices_); ++i) {
      double joined = 0;
      double samples = 0;
      each(name, SeriesKind::gauge, i, [&](const Series&, const Tally& tally) {
        joined = summed ? joined + tally.mean() : std::max(joined, tally.mean());
        samples = std::max(samples, static_cast<double>(tally.count));
        max = std::max({max, joined, tally.max});
      });
      sum += joined * samples;
      weight += samples;
    }
    return weight > 0 ? std::optional{GaugeRange{sum / weight, max}} : std::nullopt;
  }

  // The share in use on the fullest worker. Some builds report it in percent.
  std::optional<GaugeRange> usage(std::string_view name) const {
    double scale = 1;
    each(name, SeriesKind::gauge, std::nullopt, [&](const Series&, const Tally& tally) {
      if (tally.max > 1.5) scale = 100;
    });
    const auto used = range(name, false);
    return used ? std::optional{GaugeRange{used->mean / scale, used->max / scale}} : std::nullopt;
  }

 private:
  template <class Visit>
  void each(std::string_view name, SeriesKind kind, std::optional<std::size_t> slice,
            const Visit& visit) const {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) return;
    for (const SeriesHistory* one : found->second) {
      const Tally& tally = slice ? one->slices[*slice] : one->whole;
      if (one->series.kind == kind && tally.count > 0) visit(one->series, tally);
    }
  }

  std::map<std::string_view, std::vector<const SeriesHistory*>> by_name_;
  std::size_t slices_;
  std::optional<std::size_t> slice_;
};

// The first tier is always named; another only if it had a hit.
void add_tier(ServerSummary& out, const char* tier, MaybeNumber share) {
  if (share && (*share > 0 || out.cache_hit_by_tier.empty())) out.cache_hit_by_tier[tier] = *share;
}

void read_counted_drafts(const EngineSeries& in, ServerSummary& out) {
  const MaybeNumber accepted = in.growth("spec_decode_num_accepted_tokens");
  out.acceptance_rate = divided(accepted, in.growth("spec_decode_num_draft_tokens"));
  if (const auto per_step = divided(accepted, in.growth("spec_decode_num_drafts"))) {
    out.acceptance_length = 1 + *per_step;
  }
}

void read_vllm_hits(const EngineSeries& in, ServerSummary& out) {
  constexpr std::string_view kBySource = "prompt_tokens_by_source";
  const double prompt = in.growth(kBySource).value_or(0);
  if (prompt <= 0) {
    out.cache_hit = divided(in.growth("prefix_cache_hits"), in.growth("prefix_cache_queries"));
    add_tier(out, "gpu", out.cache_hit);
    // This pair has a denominator of its own, so the two rates do not add up.
    if (const auto external = divided(in.growth("external_prefix_cache_hits"),
                                      in.growth("external_prefix_cache_queries"))) {
      out.notes.push_back(
          fmt::format("Besides, the external cache had {:.1f}% of the tokens it was asked for.",
                      100 * *external));
    }
    return;
  }
  const double local = in.growth(kBySource, "source", "local_cache_hit").value_or(0) / prompt;
  const double external =
      in.growth(kBySource, "source", "external_kv_transfer").value_or(0) / prompt;
  out.cache_hit = local + external;
  add_tier(out, "gpu", local);

  // These are counted at admission and not per finished prompt, so they only apportion the rest.
  constexpr std::string_view kByTier = "prompt_tokens_cached_by_source";
  const double off_device =
      in.growth(kByTier).value_or(0) - in.growth(kByTier, "source", "device").value_or(0);
  if (off_device <= 0) return add_tier(out, "external", external);
  for (const auto& [source, tier] : {std::pair{"host", "cpu"},
                                     {"disk", "storage"},
                                     {"p2p", "peer"},
                                     {"external_unspecified", "external"}}) {
    add_tier(out, tier, external * in.growth(kByTier, "source", source).value_or(0) / off_device);
  }
}

void read_vllm(const EngineSeries& in, ServerSummary& out) {
  read_vllm_hits(in, out);
  out.kv_use = in.usage("kv_cache_usage_perc");
  if (!out.kv_use) out.kv_use = in.usage("gpu_cache_usage_perc");
  out.host_kv_use = in.usage("kv_offload_cpu_cache_usage_perc");
  out.running = in.range("num_requests_running", true);
  out.waiting = in.range("num_requests_waiting", true);
  out.preemptions = in.growth("num_preemptions");
  read_counted_drafts(in, out);
}

void read_sglang(const EngineSeries& in, ServerSummary& out) {
  const MaybeNumber prompt = in.growth("prompt_tokens");
  out.cache_hit = divided(in.growth("cached_tokens"), prompt);
  if (!out.cache_hit) out.cache_hit = in.mean("cache_hit_rate");
  for (const auto& [source, tier] :
       {std::pair{"device", "gpu"}, {"host", "cpu"}, {"storage", "storage"}}) {
    add_tier(out, tier, divided(in.growth("cached_tokens", "cache_source", source), prompt));
  }
  out.kv_use = in.usage("token_usage");
  const auto used = in.range("hicache_host_used_tokens", true);
  const auto room = in.range("hicache_host_total_tokens", true);
  if (used && room && room->max > 0) {
    out.host_kv_use = GaugeRange{used->mean / room->max, used->max / room->max};
  }
  out.running = in.range("num_running_reqs", true);
  out.waiting = in.range("num_queue_reqs", true);
  out.preemptions = in.growth("num_retracted_requests");
  out.acceptance_length = in.mean("spec_accept_length", 1);
  if (out.acceptance_length) out.acceptance_rate = in.mean("spec_accept_rate", 1e-9);
}

// Its paused requests are a gauge, which says nothing of how many were preempted.
void read_trtllm(const EngineSeries& in, ServerSummary& out) {
  out.cache_hit = divided(in.growth("prompt_cached_tokens"), in.growth("prompt_tokens"));
  const MaybeNumber reused = in.growth("kv_cache_reused_blocks");
  const MaybeNumber missed = in.growth("kv_cache_missed_blocks");
  if (!out.cache_hit && reused && missed) out.cache_hit = ratio(*reused, *reused + *missed);
  out.kv_use = in.usage("kv_cache_utilization");
  out.host_kv_use = in.usage("kv_cache_host_utilization");
  out.running = in.range("num_requests_running", true);
  out.waiting = in.range("num_requests_waiting", true);
  read_counted_drafts(in, out);
  out.acceptance_length = in.mean("spec_decode_acceptance_length", 1);
}

void read_atom(const EngineSeries& in, ServerSummary& out) {
  const MaybeNumber prompt = in.growth("prefix_cache_full_tokens");
  add_tier(out, "gpu", divided(in.growth("prefix_cache_cached_tokens"), prompt));
  add_tier(out, "external", divided(in.growth("prefix_cache_offload_tokens"), prompt));
  for (const auto& [tier, share] : out.cache_hit_by_tier) {
    out.cache_hit = out.cache_hit.value_or(0) + share;
  }
  out.kv_use = in.usage("kv_cache_usage_ratio");
  out.running = in.range("requests_running", true);
  out.waiting = in.range("requests_waiting", true);
}

// Its prompt_tokens are only those it computed, and only newer builds count the cached ones.
void read_llamacpp(const EngineSeries& in, ServerSummary& out) {
  const MaybeNumber cached = in.growth("prompt_tokens_cached");
  const MaybeNumber computed = in.growth("prompt_tokens");
  if (cached && computed) out.cache_hit = ratio(*cached, *cached + *computed);
  out.running = in.range("requests_processing", true);
  out.waiting = in.range("requests_deferred", true);
  read_counted_drafts(in, out);
}

void read_dynamo(const EngineSeries& in, ServerSummary& out) {
  const auto sum = [&](const char* name) { return in.growth(name, nullptr, {}, SeriesKind::sum); };
  out.cache_hit = divided(sum("frontend_cached_tokens"), sum("frontend_input_sequence_tokens"));
  out.kv_use = in.usage("component_gpu_cache_usage_percent");
}

struct KnownEngine {
  const char* name;
  std::string_view prefix;
  void (*read)(const EngineSeries&, ServerSummary&);
};

// Dynamo is last: its workers' own metrics, where they were scraped, say more.
constexpr std::array<KnownEngine, 6> kKnownEngines{{{"vLLM", "vllm:", read_vllm},
                                                    {"SGLang", "sglang:", read_sglang},
                                                    {"TensorRT-LLM", "trtllm_", read_trtllm},
                                                    {"ATOM", "atom:", read_atom},
                                                    {"llama.cpp", "llamacpp:", read_llamacpp},
                                                    {"Dynamo", "dynamo_", read_dynamo}}};

MaybeNumber mean_of(const std::optional<GaugeRange>& range) {
  return range ? MaybeNumber{range->mean} : std::nullopt;
}

}  // namespace

ServerSummary summarize_server(const ServerHistory& history) {
  ServerSummary summary{.notes = history.notes};
  for (const KnownEngine& engine : kKnownEngines) {
    EngineSeries series{history, engine.prefix};
    if (series.empty()) continue;
    summary.engine = engine.name;
    engine.read(series, summary);
    for (std::size_t i = 0; i < history.slices; ++i) {
      ServerSummary slice;
      series.select(i);
      engine.read(series, slice);
      summary.slices.push_back({history.slice_start(i + 1), mean_of(slice.kv_use),
                                mean_of(slice.running), mean_of(slice.waiting), slice.cache_hit});
    }
    return summary;
  }
  if (!history.series.empty()) {
    summary.notes.emplace_back(
        "The metrics are of no known engine; see server_metrics_export.csv.");
  }
  return summary;
}

}  // namespace reprise
