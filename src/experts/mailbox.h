#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compute/gpu.h"
#include "experts/layer.h"
#include "plan/stage_plan.h"

namespace moraine::experts {

/// The host's answer to a layer's selected experts. It is one block, laid out alike on both sides, so that it crosses
/// in one copy.
struct Orders {
  Orders() = default;
  Orders(std::byte* memory, int selected, int experts);
  static size_t size(int selected, int experts);

  std::byte* data = nullptr;
  size_t bytes = 0;
  std::span<compute::ExpertJob> jobs;  ///< The GPU's.
  int* order = nullptr;
  uint16_t* host_rows = nullptr;  ///< As in `compute::Mixture`.
};

/// The pinned memory through which the GPU and the host share one layer's experts at a time.
class Mailbox {
 public:
  static size_t size(std::span<const Layer> layers, int max_rows);
  Mailbox(compute::Gpu& gpu, std::span<const Layer> layers, int max_rows);

  /// The host's side of a layer's work. Its input exists only for up to `plan::kMaxSharedRows` rows, and it has outputs
  /// only for the choices that the CPU computes.
  compute::ExpertWork work(const Layer& layer, int rows) const;
  /// Where the guesses at a layer's selected experts arrive.
  std::span<int> guesses(const Layer& layer, int rows) const {
    return {guesses_, static_cast<size_t>(rows * layer.used)};
  }
  /// `ExpertJobs::cpu_products`.
  float* products() const { return products_; }
  int most_host_selected() const { return most_host_selected_; }
  Orders orders(const Layer& layer, int rows) const { return {orders_, rows * layer.used, layer.count}; }

 private:
  Mailbox() = default;
  void lay_out(compute::Scratch& memory, std::span<const Layer> layers, int max_rows);

  compute::Buffer memory_;
  compute::Operand input_;
  int* selected_ = nullptr;
  int* guesses_ = nullptr;
  int most_host_selected_ = 0;
  float* outputs_ = nullptr;
  float* products_ = nullptr;
  std::byte* orders_ = nullptr;
};

/// The copies of those forms of an input that such experts read.
std::vector<compute::Copy> input_copies(const compute::ExpertShape& shape, compute::Operand to, compute::Operand from);

/// The copies that bring the host the selected experts of `device` and, if `with_input`, as much of the input as the
/// experts read.
std::vector<compute::Copy> copies_to_host(const compute::ExpertWork& device, const compute::ExpertWork& host,
                                          bool with_input);

}  // namespace moraine::experts
