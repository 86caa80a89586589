#pragma once

namespace moraine::engine {

/// Divides time between prefill chunks and decode steps, by what they were measured to take.
class Pacer {
 public:
  /// `full` is the largest chunk, and `seconds` about the longest that one should keep other jobs waiting. If that
  /// is infinite, a lone job always gets full chunks. So it does with `moves_experts`, where each chunk takes them
  /// over PCIe or from disk.
  Pacer(int full, double seconds, bool moves_experts);

  /// The most tokens of the next chunk, a multiple of the page. `is_shared` says whether other jobs wait for it.
  int chunk(bool is_shared) const;
  /// Whether decoding jobs have had their share since the last chunk.
  bool is_chunk_due() const { return owed_to_steps_ <= 0; }
  /// Whether shorter prompts have gone before the oldest for long enough.
  bool is_oldest_due() const { return overtaken_ >= seconds_; }

  void note_chunk(int tokens, double seconds, bool was_oldest);
  void note_steps(double seconds) { owed_to_steps_ -= seconds; }

  /// Halves the chunks after one found no memory. False if they are as short as can be.
  bool shrink();
  /// Undoes `shrink`.
  void relax() { fitting_ = full_; }

 private:
  int full_;
  double seconds_;
  int least_alone_;  ///< The shortest chunk of a job that has the engine to itself.
  int timely_;       ///< The size that takes about `seconds_`.
  int fitting_;      ///< The size that finds memory.
  double owed_to_steps_ = 0;
  double overtaken_ = 0;
};

}  // namespace moraine::engine
