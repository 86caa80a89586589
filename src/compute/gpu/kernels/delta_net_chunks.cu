// The delta net's chunk form. For one head and the 64 tokens i of a chunk, with entry state S, strengths b_i and
// G_i the running sum of the log decays:
//
//   delta_i = sum_u T_iu (v_u - e^G_u S'k_u)     T = (I + A)^-1 diag(b),  A_iu = b_i e^(G_i - G_u) k_i.k_u for u < i
//   o_i     = e^G_i S'q_i + sum_u P_iu delta_u   P_iu = e^(G_i - G_u) q_i.k_u for u <= i
//   S      <- e^G_63 S + sum_u e^(G_63 - G_u) k_u delta_u'
//
// T and P do not depend on S, so one kernel makes them for all chunks at once, and a second walks through the chunks.
// Chunks lie on the grid of absolute positions; tokens outside the batch count as zeros.

#include "compute/gpu/kernels/delta_net.h"
#include "compute/gpu/vendor/overlap.h"
#include "compute/gpu/vendor/registers.h"
#include "compute/gpu/vendor/tiles.h"

namespace moraine::gpu {
namespace {

constexpr int kSize = kChunkFormHeadSize;
constexpr int kTokens = compute::kPageTokens;
constexpr int kSizeTiles = kSize / kTile;
constexpr int kTokenTiles = kTokens / kTile;
constexpr int kThreads = kTokenTiles * kLanes;
constexpr int kItems = Sums<float>::kItems;

/// What one chunk of one head needs besides the state. Rows are padded to spread a tile over all banks.
struct alignas(16) Chunk {
  static constexpr int kStride = kTokens / 2 + 4;
  uint16_t solved[kTokens][2 * kStride];  ///< T
  uint32_t recall[kTokens][kStride];      ///< P
  float log_decays[kTokens];              ///< G
};

struct Arguments {
  DeltaPass pass;
  Chunk* chunks;  ///< [chunk_count][value_heads]
  int chunk_count;

  MORAINE_DEVICE Chunk& chunk(int index, int head) const {
    return chunks[static_cast<size_t>(index) * pass.net.value_heads + head];
  }
  MORAINE_DEVICE int row_of(int chunk, int token) const {
    return chunk * kTokens + token - pass.batch.first_position % kTokens;
  }
  MORAINE_DEVICE bool has(int row) const { return row >= 0 && row < pass.batch.count; }
};

/// One chunk of one head's queries and keys, in shared memory.
struct alignas(16) Heads {
  static constexpr int kStride = kSize / 2 + 4;
  uint32_t keys[kTokens][kStride];
  uint32_t queries[kTokens][kStride];

  MORAINE_DEVICE void start(const Arguments& arguments, int index, int head) {
    constexpr int kSpan = kSize * sizeof(uint16_t) / kPieceBytes;
    const int own = afresh(thread());
    const int word = 4 * (own % kSpan);
    const int first_row = arguments.row_of(index, 0);
    const float* query = arguments.pass.query(0, head) + word;
    const float* key = arguments.pass.key(0, head) + word;
    MORAINE_UNROLL
    for (int round = 0; round < kTokens * kSpan / kThreads; ++round) {
      const int token = (round * kThreads + own) / kSpan;
      if (arguments.has(first_row + token)) {
        const size_t offset = static_cast<size_t>(first_row + token) * arguments.pass.heads.width;
        start_copy(&keys[token][word], key + offset);
        start_copy(&queries[token][word], query + offset);
      } else {
        pack_at<4>(&keys[token][word]) = pack_at<4>(&queries[token][word]) = {};
      }
    }
  }

  MORAINE_DEVICE const uint32_t* key_tile(int tokens, int part) const {
    return &keys[tokens * kTile][part * kTileWords];
  }
  MORAINE_DEVICE const uint32_t* query_tile(int tokens, int part) const {
    return &queries[tokens * kTile][part * kTileWords];
  }
};

/// Solves (I + A) x = e_u by forward substitution, a thread for each u.
MORAINE_DEVICE void solve(const float (&lower)[kTokens][kTokens + 4], float strength, Chunk& chunk) {
  float column[kTokens];
  MORAINE_UNROLL
  for (int i = 0; i < kTokens; ++i) {
    float sums[2] = {i == thread() ? strength : 0.0F, 0};
    MORAINE_UNROLL
    for (int u = 0; u < i; ++u) sums[u % 2] = fmaf(-lower[i][u], column[u], sums[u % 2]);
    column[i] = sums[0] + sums[1];
    chunk.solved[i][thread()] = quant::float_to_half(column[i]);
  }
}

/// Computes T, P and G, with a block for each chunk and head, and a warp for 16 of its tokens.
MORAINE_KERNEL(kThreads, 4) prepare_chunk(Arguments arguments) {
  __shared__ Rates rates[kTokens];
  __shared__ float log_decays[kTokens];
  alignas(16) __shared__ float lower[kTokens][kTokens + 4];
  if (!has_tiles()) return;
  pdl_wait();
  const DeltaPass& pass = arguments.pass;
  const int index = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y);
  Chunk& chunk = arguments.chunk(index, head);
  Heads& heads = *dynamic_shared<Heads>();
  heads.start(arguments, index, head);

  if (thread() < kTokens) {
    const int row = arguments.row_of(index, thread());
    rates[thread()] = arguments.has(row) ? pass.rates_of(row, head) : Rates{};
  }
  __syncthreads();
  if (thread() < kTokens) {
    float sum = 0;
    for (int token = 0; token <= thread(); ++token) sum += rates[token].log_decay;
    chunk.log_decays[thread()] = log_decays[thread()] = sum;
  }
  await_copies();
  __syncthreads();

  for (int tile = 0; tile <= warp(); ++tile) {
    Sums<float> key_products;
    Sums<float> query_products;
    MORAINE_UNROLL
    for (int part = 0; part < kSizeTiles; ++part) {
      const Tile earlier_keys = load_right_tile(heads.key_tile(tile, part), Heads::kStride);
      multiply_halves(key_products, load_tile(heads.key_tile(warp(), part), Heads::kStride), earlier_keys);
      multiply_halves(query_products, load_tile(heads.query_tile(warp(), part), Heads::kStride), earlier_keys);
    }
    MORAINE_UNROLL
    for (int item = 0; item < kItems; ++item) {
      const int i = warp() * kTile + Sums<float>::row(item);
      const int u = tile * kTile + Sums<float>::column(item);
      const float decay = u <= i ? fast_exp(log_decays[i] - log_decays[u]) : 0.0F;
      lower[i][u] = rates[i].strength * decay * key_products[item];
      query_products[item] *= decay;
    }
    const Tile recall = to_halves(query_products);
    MORAINE_UNROLL
    for (int i = 0; i < 4; ++i)
      chunk.recall[warp() * kTile + Tile::row(i)][tile * kTileWords + Tile::column(i)] = recall.words[i];
  }
  __syncthreads();
  if (thread() < kTokens) solve(lower, rates[thread()].strength, chunk);
}

/// What `walk_chunks` holds in shared memory.
struct SharedChunk {
  Chunk chunk;
  Heads heads;
};
static_assert(sizeof(SharedChunk) <= kChunkFormSharedBytes);

/// Brings to the L2 cache what a block of `walk_chunks` needs for a chunk.
MORAINE_DEVICE void prefetch_chunk(const Arguments& arguments, int index, int head, int first_column) {
  constexpr int kLineFloats = kLineBytes / sizeof(float);
  static_assert(kThreads == 2 * kTokens && kTokenTiles * kTile == 2 * kLineFloats && kSize == 4 * kLineFloats);
  prefetch_range(&arguments.chunk(index, head), sizeof(Chunk));
  const int row = arguments.row_of(index, thread() / 2);
  const int line = thread() % 2 * kLineFloats;
  if (!arguments.has(row)) return;
  prefetch(arguments.pass.query(row, head) + line);
  prefetch(arguments.pass.key(row, head) + line);
  prefetch(arguments.pass.value(row, head) + first_column + line);
}

/// Calls `visit(sum, row, column)` for each of a lane's items in a row of tiles.
template <int kTiles, class Visit>
MORAINE_DEVICE void for_each_item(Sums<float> (&tiles)[kTiles], Visit visit) {
  MORAINE_UNROLL
  for (int tile = 0; tile < kTiles; ++tile) {
    const int first = afresh(tile * kTile);
    MORAINE_UNROLL
    for (int i = 0; i < kItems; ++i) visit(tiles[tile][i], Sums<float>::row(i), first + Sums<float>::column(i));
    hold_back_loads();
  }
}

/// AMD's compiler would put the product off until it is used, and keep its operands meanwhile.
MORAINE_DEVICE void multiply_now(Sums<float>& sums, const Tile& a, const Tile& b) {
  multiply_halves(sums, a, b);
  sums[0] = afresh(sums[0]);
  hold_back_loads();
}

/// out[.][i] += the sum over u <= i of in[.][u] * triangle[i][u].
MORAINE_DEVICE void multiply_triangle(Sums<float> (&out)[kTokenTiles], const Sums<float> (&in)[kTokenTiles],
                                      const uint32_t* triangle) {
  MORAINE_UNROLL
  for (int u = 0; u < kTokenTiles; ++u) {
    const Tile halves = to_halves(in[u]);
    MORAINE_UNROLL
    for (int i = u; i < kTokenTiles; ++i) {
      multiply_now(out[i], halves, load_tile(triangle + i * kTile * Chunk::kStride + u * kTileWords, Chunk::kStride));
    }
  }
}

/// A warp keeps 16 columns of one head's state in registers. Everything is transposed, with those columns as the rows
/// of its tiles, so that each product's result is the next one's left side as it stands.
MORAINE_KERNEL(kThreads, 1) walk_chunks(Arguments arguments) {
  if (!has_tiles()) return;
  pdl_wait();
  const DeltaPass& pass = arguments.pass;
  const int head = static_cast<int>(blockIdx.x);
  const int first_column = (static_cast<int>(blockIdx.y) * kTokenTiles + warp()) * kTile;
  const compute::RowMeta meta = pass.batch.row_meta[0];

  float* stored = pass.state(meta, head) + first_column;
  Sums<float> state[kSizeTiles];
  for_each_item(state, [&](float& item, int column, int key) { item = stored[key * kSize + column]; });

  for (int index = 0; index < arguments.chunk_count; ++index) {
    SharedChunk& shared = dynamic_shared<SharedChunk>()[afresh(0)];
    const float* log_decays = shared.chunk.log_decays;
    __syncthreads();
    start_copies<kThreads, sizeof(Chunk)>(&shared.chunk, &arguments.chunk(index, head), sizeof(Chunk));
    shared.heads.start(arguments, index, head);
    const int first_row = arguments.row_of(index, 0);
    const float* const first_value = pass.value(0, head) + first_column;
    Sums<float> values[kTokenTiles];
    for_each_item(values, [&](float& item, int column, int token) {
      if (arguments.has(first_row + token))
        item = first_value[static_cast<size_t>(first_row + token) * pass.heads.width + column];
    });
    if (index + 1 < arguments.chunk_count) prefetch_chunk(arguments, index + 1, head, first_column - warp() * kTile);
    await_copies();
    __syncthreads();

    Sums<float> missing[kTokenTiles];
    Sums<float> outputs[kTokenTiles];
    MORAINE_UNROLL
    for (int part = 0; part < kSizeTiles; ++part) {
      const Tile halves = to_halves(state[part]);
      MORAINE_UNROLL
      for (int tile = 0; tile < kTokenTiles; ++tile) {
        multiply_now(missing[tile], halves, load_right_tile(shared.heads.key_tile(tile, part), Heads::kStride));
        multiply_now(outputs[tile], halves, load_right_tile(shared.heads.query_tile(tile, part), Heads::kStride));
      }
    }
    MORAINE_UNROLL
    for (int tile = 0; tile < kTokenTiles; ++tile) {
      MORAINE_UNROLL
      for (int i = 0; i < kItems; ++i) {
        const float decay = fast_exp(log_decays[tile * kTile + Sums<float>::column(i)]);
        missing[tile][i] = afresh(fmaf(-decay, missing[tile][i], values[tile][i]));
        outputs[tile][i] = afresh(outputs[tile][i] * decay);
      }
      hold_back_loads();
    }

    Sums<float> deltas[kTokenTiles];
    multiply_triangle(deltas, missing, reinterpret_cast<const uint32_t*>(shared.chunk.solved));
    multiply_triangle(outputs, deltas, shared.chunk.recall[0]);
    for_each_item(outputs, [&](float output, int column, int token) {
      const int row = first_row + token;
      if (arguments.has(row)) pass.out.values.row(row)[head * kSize + first_column + column] = output;
    });

    const float last = log_decays[kTokens - 1];
    const float decay = fast_exp(last);
    for_each_item(state, [&](float& item, int /*column*/, int /*key*/) { item *= decay; });
    for_each_item(deltas,
                  [&](float& delta, int /*column*/, int token) { delta *= fast_exp(last - log_decays[token]); });
    MORAINE_UNROLL
    for (int tile = 0; tile < kTokenTiles; ++tile) {
      const Tile halves = to_halves(deltas[tile]);
      MORAINE_UNROLL
      for (int part = 0; part < kSizeTiles; ++part) {
        multiply_now(state[part], halves, load_transposed(shared.heads.key_tile(tile, part), Heads::kStride));
      }
    }
  }

  for_each_item(state, [&](float item, int column, int key) { stored[key * kSize + column] = item; });
  if (blockIdx.y == 0) pass.advance_history(0, meta, head * kThreads + thread(), pass.net.value_heads * kThreads);
}

/// Normalises and gates the outputs, with a warp for each row and head.
MORAINE_KERNEL(kThreads, 1) finish_heads(DeltaPass pass) {
  pdl_wait();
  const int row = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y) * kTokenTiles + warp();
  if (head < pass.net.value_heads)
    pass.finish_head(row, head, pack_at<4>(pass.out.values.row(row) + head * kSize + lane() * 4),
                     pass.gates<4>(row, head), pass.norm_weights<4>());
}

}  // namespace

void recur_by_chunks(TileVariant, const runtime::Queue& queue, compute::Scratch& scratch, const DeltaPass& pass) {
  const int heads = pass.net.value_heads;
  const int chunks = ceil_div(pass.batch.first_position % kTokens + pass.batch.count, kTokens);
  const Arguments arguments = {pass, scratch.take<Chunk>(static_cast<size_t>(chunks) * heads), chunks};
  launch(queue, prepare_chunk, with_pdl(queue, {{chunks, heads}, kThreads, sizeof(Heads)}), arguments);
  launch(queue, walk_chunks, with_pdl(queue, {{heads, kSizeTiles / kTokenTiles}, kThreads, sizeof(SharedChunk)}),
         arguments);
  launch(queue, finish_heads, with_pdl(queue, {{pass.batch.count, ceil_div(heads, kTokenTiles)}, kThreads}), pass);
}

}  // namespace moraine::gpu
