#include "compute/check/samples.h"
#include "compute/routines/routine.h"
#include "quant/convert.h"

namespace moraine::compute::samples {
namespace {

/// Feeds one sequence to `mixer(batch, first row, out)` piece by piece, and returns all its output.
template <class Mixer>
std::vector<float> feed(Workbench& bench, const std::vector<Piece>& pieces, RowMeta meta, int width, Mixer mixer) {
  std::vector<float> results;
  for (const Piece& piece : pieces) {
    const int first = meta.position;
    std::vector<RowMeta> row_meta;
    for (int row = 0; row < piece.rows; ++row, ++meta.position) {
      meta.run_rows = meta.run_kept = row == 0 ? piece.rows : 0;
      row_meta.push_back(meta);
    }
    const Batch batch = {bench.put(row_meta), piece.rows, piece.is_prompt, first};
    const Operand out = bench.blank_operand(piece.rows, width);
    bench.device.run_once([&] { mixer(batch, first, out); });
    append(results, bench.values_of(out));
  }
  return results;
}

/// For each row, up to `budget` blocks of 4 that are spread evenly over its past, and the incomplete block.
Selection scattered_blocks(Workbench& bench, int start, int rows, int budget) {
  Selection selection = {nullptr, budget + 1, 4};
  std::vector<int> lists(static_cast<size_t>(rows) * selection.stride);
  selection.lists = lists.data();
  for (int row = 0; row < rows; ++row) {
    const int complete = (start + row + 1) / 4;
    const int count = std::min(complete, budget);
    for (int i = 0; i <= count; ++i)
      selection.blocks_of(row)[i] = i == count ? complete : (i * complete + row % count) / count;
    selection.count_of(row) = 4 * count + (start + row + 1) % 4;
  }
  selection.lists = bench.put(lists);
  return selection;
}

}  // namespace

int total_rows(const std::vector<Piece>& pieces) {
  int rows = 0;
  for (const Piece& piece : pieces) rows += piece.rows;
  return rows;
}

std::vector<float> attend(Workbench& bench, Attention attention, const std::vector<Piece>& pieces, int start,
                          int budget) {
  const int size = attention.head_size;
  const int rows = total_rows(pieces);
  attention.score_scale = 1 / std::sqrt(static_cast<float>(size));
  attention.epsilon = 1e-6F;
  attention.offset = 512;
  attention.frequencies = bench.put(bench.noise(attention.rotary_size / 2, 0, 0.1F));
  if (attention.gated) {
    attention.query_norm = bench.put(bench.noise(size, 1, 0.3F));
    attention.key_norm = bench.put(bench.noise(size, 1, 0.3F));
  }
  AttentionInput in = {bench.random_rows(rows, attention.heads * size * (attention.gated ? 2 : 1)),
                       bench.random_rows(rows, attention.kv_heads * size),
                       bench.random_rows(rows, attention.kv_heads * size),
                       {},
                       budget > 0 ? scattered_blocks(bench, start, rows, budget) : Selection{}};
  if (attention.normalises_values) {
    in.sinks = bench.random_rows(rows, attention.heads);
    if (size == 128 && budget == 0) in.distance_biases = bench.random_rows(rows, attention.heads * 37);
  }
  std::byte* ring =
      bench.put(std::vector<std::byte>(attention.offset + attention.ring_pages() * attention.page_bytes()));
  std::vector<std::byte*> pages(ceil_div(start + rows, kPageTokens));
  for (std::byte*& page : pages) page = bench.put(std::vector<std::byte>(attention.offset + attention.page_bytes()));

  return feed(bench, pieces, {bench.put(pages), ring, start}, attention.heads * size,
              [&](const Batch& batch, int position, Operand out) {
                bench.device.attend(batch, attention, in.slice(position - start, batch.count), out);
              });
}

std::vector<Attention> attentions() {
  return {{.heads = 3, .kv_heads = 1, .head_size = 64, .rotary_size = 64, .adjacent_pairs = true},
          {.heads = 4, .kv_heads = 2, .head_size = 128, .rotary_size = 128},
          {.heads = 3, .kv_heads = 1, .head_size = 256, .gated = true, .rotary_size = 64},
          {.heads = 2, .kv_heads = 2, .head_size = 80, .gated = true, .rotary_size = 20},
          {.heads = 3, .kv_heads = 1, .head_size = 128, .normalises_values = true},
          {.heads = 3, .kv_heads = 1, .head_size = 512, .normalises_values = true, .rotary_size = 128}};
}

std::vector<float> patch_block(Workbench& bench, quant::Type type, int heads, int head_size,
                               const std::vector<int>& windows) {
  constexpr int kColumns = 13;
  std::vector<int> bounds = {0};
  for (const int length : windows) bounds.push_back(bounds.back() + length);
  const int rows = bounds.back();
  std::vector<PatchCell> cells(rows);
  for (int row = 0; row < rows; ++row) cells[row] = {row / kColumns % kColumns, row % kColumns};
  std::vector<Turn> turns;
  for (const float angle : bench.noise(kColumns * head_size / 4)) turns.push_back({std::cos(angle), std::sin(angle)});

  const int width = heads * head_size;
  const auto affine = [&](int in, int out) {
    std::vector<std::byte> bytes(quant::size_of(type, in) * out);
    quant::encode(type, bench.noise(static_cast<size_t>(in) * out, 0, 1 / std::sqrt(static_cast<float>(in))),
                  bytes.data());
    return Affine{{bench.put(bytes), type, in, out}, bench.put(bench.noise(out, 0, 0.2F))};
  };
  // Small rows, so that the result is nearly all the block's.
  const Rows residual = {bench.put(bench.noise(static_cast<size_t>(rows) * width, 0.003F, 0.01F)), rows, width};
  const PatchNorm norm = {bench.put(bench.noise(width, 1, 0.2F)), bench.put(bench.noise(width, 0, 0.2F)), 1e-6F};
  const AddPatchAttention attention = {
      residual,
      norm,
      affine(width, 3 * width),
      affine(width, width),
      heads,
      {bench.put(turns)},
      bench.put(cells),
      {bench.put(bounds), static_cast<int>(windows.size()), std::ranges::max(windows)}};
  constexpr int kHidden = 160;
  const AddPatchFeedForward feed_forward = {residual, norm, affine(width, kHidden), affine(kHidden, width), heads > 1};
  bench.device.run_prefill([&] {
    bench.device.run(attention);
    bench.device.run(feed_forward);
  });
  return bench.get(residual);
}

DeltaNetCase::DeltaNetCase(Workbench& on, DeltaNet sizes, int rows, bool is_kda) : bench(on), net(sizes) {
  net.convolution = bench.put(bench.noise(net.channels() * DeltaNet::kTaps, 0, 0.5F));
  std::vector<float> decay = bench.noise(net.value_heads, -0.3F, 0.05F);
  decay[0] = -12;  // A head that forgets so fast that a quotient of its decays would underflow.
  net.decay = bench.put(decay);
  net.decay_bias = bench.put(bench.noise(net.value_heads, -1));
  net.norm = bench.put(bench.noise(net.head_size, 1, 0.2F));
  net.epsilon = 1e-6F;
  net.state_offset = 256;
  in = {bench.random_rows(rows, net.channels()), bench.random_rows(rows, 2 * net.value_heads),
        bench.random_rows(rows, width())};
  if (is_kda) {
    std::vector<float> factors = bench.noise(size_t{1} * rows * width(), 1);
    std::ranges::transform(factors, factors.begin(), quant::sigmoid);
    net.decay = nullptr;
    in.rates.width = net.value_heads;
    in.decays = {bench.put(factors), rows, width()};
  }
  state = bench.put(std::vector<std::byte>(net.state_offset + net.state_bytes()));
}

std::vector<float> DeltaNetCase::run(const std::vector<Piece>& pieces) {
  return feed(bench, pieces, {nullptr, state}, width(), [&](const Batch& batch, int first, Operand out) {
    bench.device.delta_net(batch, net, in.slice(first, batch.count), out);
  });
}

std::vector<float> DeltaNetCase::stored() {
  return bench.get(reinterpret_cast<float*>(state + net.state_offset), net.state_bytes() / sizeof(float));
}

}  // namespace moraine::compute::samples
