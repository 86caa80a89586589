#include "compute/gpu/kernels/patch_attention.h"

#include <algorithm>

#include "compute/gpu/vendor/lanes.h"
#include "quant/half.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 256;

/// A block takes one row: it adds the biases, applies RoPE and rounds the heads.
MORAINE_KERNEL(kThreads, 1) prepare_patches(PatchPass pass) {
  const compute::PatchHeads& in = pass.work.in;
  const int row = static_cast<int>(blockIdx.x);
  const int pairs = pass.padded_size / 2;
  const float score_scale = 1 / sqrtf(static_cast<float>(in.size));
  MORAINE_UNROLL_BY(4)
  for (int index = thread(); index < 3 * in.heads * pairs; index += kThreads) {
    const int head = index / pairs;
    const int own = index % pairs;
    const auto pair =
        2 * own < in.size ? in.pair_of(row, head, own) : compute::PatchHeads::Pair{2 * own, 2 * own + 1, 0, 0};
    const float scale = head < in.heads ? score_scale : 1;
    uint16_t* to = pass.head_of(head, row);
    to[pair.first] = quant::float_to_half(scale * pair.x);
    to[pair.second] = quant::float_to_half(scale * pair.y);
  }
}

}  // namespace
}  // namespace moraine::gpu

namespace moraine::compute {

void AttendPatches::launch(const gpu::runtime::Queue& queue, Scratch& scratch) const {
  const int padded_size = std::max(64, round_up(in.size, 16));
  gpu::PatchPass pass = {*this, padded_size, scratch.take<uint16_t>(size_t{3} * in.heads * out.count * padded_size)};
  gpu::launch(queue, gpu::prepare_patches, {{out.count}, gpu::kThreads}, pass);

  const double head_work = 2.0 * out.count * windows.longest * padded_size;
  const double most_heads = gpu::work_per_launch(queue, true) * queue.pace.multiprocessors / head_work;
  const int at_once = static_cast<int>(std::clamp<double>(most_heads, 1, in.heads));
  for (; pass.first_head < in.heads; pass.first_head += at_once) {
    const int heads = std::min(at_once, in.heads - pass.first_head);
    gpu::with_tiles(queue, [&](auto tiles) { gpu::attend_patches(tiles, queue, pass, heads); });
  }
}

}  // namespace moraine::compute
