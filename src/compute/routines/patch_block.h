#pragma once

// The two halves of a vision transformer's block. Each adds its result to the residual.
//
// In prefill with F16 or BF16 weights, a GPU with tensor cores fuses them: the inputs of the products exist only in the
// weights' format, and biases and GELU are applied as the sums leave the registers.

#include "compute/routines/patches.h"
#include "compute/routines/plain.h"

namespace moraine::compute {

struct PatchNorm {
  const float* weight;
  const float* bias;  ///< Null makes it an RMS norm instead of LayerNorm.
  float epsilon;

  template <class Device>
  void apply(Device& device, Rows in, Operand out) const {
    if (bias == nullptr) return device.normalise(in, weight, epsilon, out);
    device.run(NormaliseLayer{in, weight, bias, epsilon, out});
  }
};

struct Affine {
  Matrix weights;
  const float* bias;

  /// Leaves out the bias.
  template <class Device>
  void multiply(Device& device, Operand in, const Target& target) const {
    const Projection projection = {weights, target};
    device.project(in, {&projection, 1});
  }
  template <class Device>
  void apply(Device& device, Operand in, const Target& target) const {
    multiply(device, in, target);
    device.run(AddBias{target.rows, bias});
  }
  /// GELU of the result, in scratch memory.
  template <class Device>
  Operand activated(Device& device, Operand in, bool by_tanh) const {
    const Operand hidden = device.scratch().operand(in.count(), weights.out);
    multiply(device, in, {hidden.values});
    device.run(Gelu{hidden, bias, by_tanh});
    return hidden;
  }
};

struct AddPatchAttention {
  Rows residual;
  PatchNorm norm;
  Affine qkv, out;
  int heads;
  AxialRope rope;
  const PatchCell* cells;
  PatchWindows windows;

  AttendPatches attention(Rows projected, Rows attended) const {
    return {{projected, heads, residual.width / heads, qkv.bias, rope, cells}, windows, attended};
  }

  template <class Device>
  void expand(Device& device) const {
    const Scratch::Scope scope(device.scratch());
    const Operand rows = device.scratch().operand(residual.count, residual.width);
    const Rows projected = device.scratch().rows(residual.count, qkv.weights.out);
    norm.apply(device, residual, rows);
    qkv.multiply(device, rows, {projected});
    device.run(attention(projected, rows.values));
    device.run(Round{rows});
    out.apply(device, rows, {residual, 1, true});
  }
  OperationCost cost() const { return {Part::kAttention}; }
  bool is_fused(const gpu::runtime::Queue& queue) const;
  void launch(const gpu::runtime::Queue& queue, Scratch& scratch) const;
};

/// A feed-forward network with GELU and no gate.
struct AddPatchFeedForward {
  Rows residual;
  PatchNorm norm;
  Affine up, down;
  bool by_tanh;

  template <class Device>
  void expand(Device& device) const {
    const Scratch::Scope scope(device.scratch());
    const Operand in = device.scratch().operand(residual.count, residual.width);
    norm.apply(device, residual, in);
    down.apply(device, up.activated(device, in, by_tanh), {residual, 1, true});
  }
  bool is_fused(const gpu::runtime::Queue& queue) const;
  void launch(const gpu::runtime::Queue& queue, Scratch& scratch) const;
};

}  // namespace moraine::compute
