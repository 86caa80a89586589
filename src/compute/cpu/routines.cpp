#include "compute/cpu/routines.h"

#include "compute/cpu/rows.h"
#include "compute/routines/routine.h"

namespace moraine::compute::cpu {
namespace {

/// A team of one thread.
struct Soloist {
  const Kernels& kernels;

  template <class Visit>
  void each(int count, Visit visit) const {
#pragma omp simd
    for (int i = 0; i < count; ++i) visit(i);
  }

  template <class Term>
  float sum(int count, Term term) const {
    constexpr int kSums = 16;
    float sums[kSums] = {};
    int first = 0;
    for (; first + kSums <= count; first += kSums) each(kSums, [&](int i) { sums[i] += term(first + i); });
    float total = 0;
    for (; first < count; ++first) total += term(first);
    for (const float part : sums) total += part;
    return total;
  }

  template <class Value>
  void fill(float* to, int count, Value value) const {
    each(count, [&](int i) { to[i] = value(i); });
  }

  template <class Value>
  void write(const Operand& out, int row, int first, int count, Value value) const {
    float* to = out.values.row(row) + first;
    fill(to, count, value);
    if (out.codes == nullptr) return;
    kernels.round(to, count / quant::kGroupValues, out.codes_of(row) + first,
                  out.scales_of(row) + first / quant::kGroupValues);
  }

  void sync() const {}
};

/// The routine inlined and compiled for AVX2. It gives the same bits as the baseline version.
template <class Work>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_vectors(const Work& work, Soloist team, int row, int part) {
  work(team, row, part);
}

template <class Work>
void run_items(Context& context, const Work& work) {
  const Items items = work.items();
  const bool has_vectors = &context.kernels != &kScalarKernels;
  context.pool.run(items.rows * items.parts, [&](Task task) {
    Soloist team{context.kernels};
    const int row = task.index / items.parts;
    const int part = task.index % items.parts;
    if (has_vectors) return run_with_vectors(work, team, row, part);
    work(team, row, part);
  });
}

void run_items(Context& context, const AddNormalised& work) {
  run_items<AddNormalised>(context, work);
  if (work.next_weight != nullptr) normalise(context, work.sum, work.next_weight, work.next_epsilon, work.next);
}

}  // namespace

void run(Context& context, const Routine& routine) {
  std::visit(
      [&](const auto& work) {
        if constexpr (requires { work.items(); }) run_items(context, work);
        if constexpr (requires { work.run(context); }) work.run(context);
      },
      routine.work);
}

}  // namespace moraine::compute::cpu
