#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 128;

struct Arguments {
  compute::Rows ups;
  Gating gating;
  const int* experts;
  compute::Operand hidden;
};

template <int kCount>
MORAINE_KERNEL(kThreads, 1)
gate_row(Arguments arguments) {
  const int row = static_cast<int>(blockIdx.y);
  const int column = (static_cast<int>(blockIdx.x) * kThreads + thread()) * kCount;
  pdl_trigger();  // The down projection may load its weights meanwhile.
  pdl_wait();
  Pack<float, kCount> values{};
  if (column < arguments.ups.width) {
    const auto gates = pack_at<kCount>(arguments.hidden.values.row(row) + column);
    const auto ups = pack_at<kCount>(arguments.ups.row(row) + column);
    values = activate(arguments.gating, arguments.experts, arguments.ups, row, column, gates, ups);
  }
  store_operand(arguments.hidden, row, column, values);
}

}  // namespace

void gate_rows(const Queue& queue, const Products& products, compute::Rows ups) {
  // With many values a thread takes four, so that all blocks run at once and leave room for those that PDL starts next.
  const bool takes_fours = ups.width % 4 == 0 && ups.size() > size_t{4} * kThreads * queue.pace.multiprocessors;
  const int blocks = ceil_div(ups.width, kThreads * (takes_fours ? 4 : 1));
  launch(queue, takes_fours ? gate_row<4> : gate_row<1>, with_pdl(queue, {{blocks, ups.count}, kThreads}),
         Arguments{ups, products.gating, products.experts, products.hidden});
}

}  // namespace moraine::gpu
