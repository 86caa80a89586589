#include "engine/generate.h"

#include <algorithm>

#include "base/stopwatch.h"
#include "engine/generation.h"

namespace moraine::engine {
namespace {

/// One request from its prompt to its last token.
class Solo {
 public:
  Solo(Engine& engine, Sequence& sequence, const Request& request)
      : engine_(engine), sequence_(sequence), request_(request), generation_(request, engine.context()) {}

  Answer run() {
    try {
      reuse_prefix();
      read_prompt();
      decode();
    } catch (const Cancelled&) {
      generation_.end(Stop::kCancelled);
    } catch (...) {
      sequence_.clear();
      throw;
    }
    return {generation_.outcome(), engine_.evaluator().take_counters()};
  }

 private:
  void reuse_prefix() {
    const auto reusable = request_.on_logits ? std::span<const Token>() : request_.reusable();
    sequence_.roll_back(static_cast<int>(std::ranges::mismatch(reusable, sequence_.tokens()).in1 - reusable.begin()));
    generation_.timings().reused_tokens = sequence_.size();
  }

  void read_prompt() {
    const Stopwatch stopwatch;
    const int size = static_cast<int>(request_.prompt.size());
    const int last_on_grid = (size - 1) / compute::kPageTokens * compute::kPageTokens;
    if (request_.will_be_revised && engine_.layout().is_recurrent() && last_on_grid >= sequence_.size()) {
      read_up_to(last_on_grid, 0);
      sequence_.checkpoint();
    }
    read_up_to(size, 1);
    Timings& timings = generation_.timings();
    timings.prompt_tokens = size - timings.reused_tokens;
    timings.prompt_seconds = stopwatch.seconds();
  }

  void read_up_to(int end, int rows_needed) {
    const int first = sequence_.size();
    const int reused = generation_.timings().reused_tokens;
    const Readout readout{request_.on_logits ? end - first : rows_needed, [this](Logits logits) { take(logits); }};
    const auto progress = [&](uint64_t done, uint64_t /*total*/) {
      if (request_.on_prompt) request_.on_prompt(first + done - reused, request_.prompt.size() - reused);
    };
    engine_.evaluator().read(sequence_, std::span(request_.prompt).subspan(first, end - first), readout, progress,
                             std::span(request_.prompt).subspan(end));
  }

  void decode() {
    if (request_.max_tokens == 0) return generation_.end(Stop::kLimit);
    choose(latest_);
    drafting::Stream stream{&sequence_, &generation_, [this](LogitRow row) {
                              take({row.values.data(), 1, static_cast<int>(row.values.size())});
                              choose(request_.on_logits ? LogitRow(row.values) : row);  // That may change them.
                            }};
    while (!generation_.has_ended() && !stream.failure) engine_.verifier().round({&stream, 1});
    if (stream.failure) std::rethrow_exception(stream.failure);
  }

  void choose(LogitRow logits) {
    const Token token = generation_.choose(logits).token;
    if (request_.on_token) request_.on_token(token);
  }

  void take(Logits logits) {
    if (request_.on_logits) request_.on_logits(logits);
    latest_ = row_of(logits, logits.count - 1);
  }

  Engine& engine_;
  Sequence& sequence_;
  const Request& request_;
  Generation generation_;
  std::span<float> latest_;
};

}  // namespace

Answer generate(Engine& engine, Sequence& sequence, const Request& request) {
  check(request, engine.context(), engine.layout().vocabulary);
  return Solo(engine, sequence, request).run();
}

}  // namespace moraine::engine
