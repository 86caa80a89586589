#pragma once

// The arguments of a device's operations. Pointers are in that device's memory.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "compute/tensors.h"

namespace moraine::compute {

/// Where a product goes: `rows = scale * product`, or with `add`, `rows = fma(scale, product, rows)`.
struct Target {
  Rows rows;
  float scale = 1;
  bool add = false;
  /// If not null, memory from `allocate_host` that receives the result too, so that it crosses PCIe while it is still
  /// being computed. Only on a GPU, and for one row times quantised weights.
  float* copy = nullptr;
};

struct Projection {
  Matrix weights;
  Target target;
};

/// down(activation(gate(x), up(x))).
struct FeedForward {
  Matrix gate, up, down;
  quant::Activation activation{};
};

/// `Q8` is the file format Q8_0, which takes heads of whole blocks.
enum class KvType { F16, F32, Q8 };

constexpr quant::Type format_of(KvType type) {
  return type == KvType::F16 ? quant::Type::F16 : type == KvType::F32 ? quant::Type::F32 : quant::Type::Q8_0;
}
constexpr const char* name_of(KvType type) { return type == KvType::F16 ? "f16" : type == KvType::F32 ? "f32" : "q8"; }

/// How a router's outputs select experts.
struct Scoring {
  enum class Kind : uint8_t {
    kSoftmax,       ///< The outputs are the scores, and the weights the softmax over the chosen ones.
    kRootSoftplus,  ///< A score is sqrt(ln(1 + e^output)), and a weight the score itself.
    kSigmoid,       ///< Likewise, with the output's sigmoid as the score.
  };

  Kind kind = Kind::kSoftmax;
  bool normalises = true;         ///< Whether a row's weights are divided by their sum. The softmax needs it.
  float scale = 1;                ///< Multiplies the weights, after any division.
  const float* biases = nullptr;  ///< If not null, one for each expert. They count for the choice, not the weights.
  /// If not null, these stand in for `biases` in the rows that `row_meta` says come from an image.
  const float* image_biases = nullptr;
  const RowMeta* row_meta = nullptr;

  MORAINE_SHARED Scoring for_row(int row) const {
    Scoring own = *this;
    if (image_biases != nullptr && row_meta[row].is_image()) own.biases = image_biases;
    return own;
  }
};

/// Each row's selected experts (the router's top k). A choice is one row's use of one expert. Choice c belongs to
/// row c / used.
struct SelectedExperts {
  int* experts = nullptr;    ///< Best score first; of equal scores, the lower expert. Always in range, even for NaN.
  float* weights = nullptr;  ///< As `scoring` says.
  int rows = 0;
  int used = 0;
  Scoring scoring{};

  MORAINE_SHARED int count() const { return rows * used; }
};

/// One expert's bytes are the same in RAM and in VRAM: its gate, up and down matrices, each aligned to 256 bytes.
struct ExpertShape {
  ExpertShape() = default;
  ExpertShape(quant::Type gate_type, quant::Type up_type, quant::Type down_type, int row_width, int hidden_width);

  quant::Type gate{}, up{}, down{};
  int width = 0;
  int hidden = 0;
  quant::Activation activation{};
  size_t up_offset = 0;
  size_t down_offset = 0;
  size_t bytes = 0;

  MORAINE_SHARED FeedForward at(const std::byte* expert) const {
    return {{expert, gate, width, hidden},
            {expert + up_offset, up, width, hidden},
            {expert + down_offset, down, hidden, width},
            activation};
  }
};

/// The `Matrix::scale` of each of an expert's matrices.
struct ExpertScales {
  float gate = 1, up = 1, down = 1;
};

/// What is added to the products of the experts' gate and up matrices: [experts][hidden]. Both or neither are null.
struct HiddenBiases {
  const float* gate = nullptr;
  const float* up = nullptr;
};

/// One layer's routed experts for a batch.
struct ExpertWork {
  ExpertShape shape;
  Operand input;
  SelectedExperts selected;
  Rows outputs;                          ///< One row for each choice, not yet weighted.
  const ExpertScales* scales = nullptr;  ///< By expert. Null if all are 1.
  HiddenBiases biases{};

  /// The matrices of a choice's expert, which lies at `weights`, with its scales. For work in host memory.
  FeedForward expert_of(int choice, const std::byte* weights) const;
};

/// One expert with the choices `order[first]` to `order[first + count - 1]`.
struct ExpertJob {
  static constexpr int kMaxRows = 128;  ///< On a GPU, which takes a busier expert as several jobs.

  std::byte* weights;
  const std::byte* source;  ///< If not null, pinned host memory that a GPU copies to `weights` as it goes. Steps only.
  int first;
  int count;  ///< 0 marks an unused entry.
  /// So many of the last rows of the gate and up matrices, taken together, are not in VRAM yet. A GPU finds their
  /// products in `ExpertJobs::cpu_products`. It is a multiple of 4, like the hidden width then. One job of a step only.
  int cpu_rows = 0;

  /// The most jobs that so many choices among so many experts can make.
  static int most_for(int selected, int experts) {
    return selected <= experts ? selected : experts + selected / kMaxRows;
  }
};

struct ExpertJobs {
  const ExpertJob* jobs = nullptr;
  int count = 0;
  const int* order = nullptr;
  /// On the CPU, if not null: as in `Mixture`. The choices' results go to those rows of the outputs instead of their
  /// own.
  const uint16_t* host_rows = nullptr;
  /// Pinned host memory with room for all gate and up products of each of one job's choices.
  const float* cpu_products = nullptr;
};

/// residual = fma(scale, sum, residual). From zero and in the router's order, sum = fma(weight, output, sum); then, if
/// there is a shared expert, sum = fma(sigmoid(its gate), its output, sum).
struct Mixture {
  SelectedExperts selected;
  Rows outputs;
  Rows shared;                          ///< Null data without a shared expert.
  const float* shared_gates = nullptr;  ///< If null, the shared expert's weight is 1.
  float scale = 1;
  bool add = true;  ///< Otherwise the residual is overwritten, as if it had been zero.

  /// If not null, for each choice: 0 if its row is in `outputs`, or else 1 more than its row in `host_outputs`, which
  /// is pinned host memory.
  const uint16_t* host_rows = nullptr;
  const float* host_outputs = nullptr;
};

}  // namespace moraine::compute
