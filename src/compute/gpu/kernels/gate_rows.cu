#include "compute/gpu/kernels/kernels.h"
#include "compute/gpu/kernels/task.h"

namespace moraine::gpu {
namespace {

constexpr int kThreads = 128;

struct Arguments {
  compute::Rows ups;
  float limit;
  compute::Operand hidden;
};

MORAINE_KERNEL(kThreads, 1) gate_row(Arguments arguments) {
  const int row = static_cast<int>(blockIdx.y);
  const int column = static_cast<int>(blockIdx.x) * kThreads + thread();
  let_next_start();
  await_turn();
  const float value = column < arguments.ups.width ? limited_swiglu(arguments.hidden.values.row(row)[column],
                                                                    arguments.ups.row(row)[column], arguments.limit)
                                                   : 0;
  store_operand<1>(arguments.hidden, row, column, {value});
}

}  // namespace

void gate_rows(const Queue& queue, compute::Rows ups, float limit, compute::Operand hidden) {
  launch(queue, gate_row, starting_early(queue, {{ceil_div(ups.width, kThreads), ups.count}, kThreads}),
         Arguments{ups, limit, hidden});
}

}  // namespace moraine::gpu
