#include <atomic>
#include <chrono>
#include <thread>

#include "compute/check/samples.h"
#include "compute/routines/routine.h"
#include "platform/pages.h"

namespace moraine::compute::samples {

using quant::Type;

std::vector<float> normalise(Workbench& bench, int width) {
  const Rows in = bench.random_rows(3, width);
  const float* weight = bench.put(bench.noise(width));
  const Operand out = bench.blank_operand(3, width);
  bench.device.run_once([&] { bench.device.normalise(in, weight, 1e-6F, out); });
  return bench.values_of(out);
}

std::vector<float> add_normalised(Workbench& bench, int width, int rows) {
  const Rows in = bench.random_rows(rows, width);
  const Rows earlier = bench.random_rows(rows, width);
  const Rows sum = bench.blank_rows(rows, width);
  const float* weight = bench.put(bench.noise(width));
  const float* next_weight = bench.put(bench.noise(width));
  const Operand next = bench.blank_operand(rows, width);
  bench.device.run_once([&] {
    bench.device.run(AddNormalised{in, weight, 1e-8F, earlier, sum, next_weight, 0.1F, next});
    bench.device.run(AddNormalised{next.values, weight, 0.2F, sum, earlier});
  });
  std::vector<float> results = bench.values_of(next);
  append(results, bench.get(earlier));
  return results;
}

std::vector<int> awkward_widths(const quant::TypeInfo& format) {
  if (format.block_values == 1) return {36, 608};
  if (format.block_values == 256) return {768};
  return {format.block_values, round_up(352, format.block_values)};
}

std::vector<float> project(Workbench& bench, const std::vector<Type>& types, int rows, int in, int out, Pass pass) {
  const Operand input = bench.random_operand(rows, in);
  std::vector<Projection> projections;
  for (const Type type : types) {
    const bool add = projections.size() % 2 == 1;
    projections.push_back({bench.random_matrix(type, in, out),
                           {add ? bench.random_rows(rows, out) : bench.blank_rows(rows, out), 0.7F, add}});
    projections.back().weights.scale = 1.3F;
    out = out / 2 + 1;
  }
  (bench.device.*pass)([&] { bench.device.project(input, projections); });
  std::vector<float> results;
  for (const Projection& projection : projections) append(results, bench.get(projection.target.rows));
  return results;
}

std::vector<ExpertShape> awkward_shapes() {
  std::vector<ExpertShape> shapes = {
      {Type::Q4_0, Type::Q4_0, Type::Q4_0, 96, 320},   {Type::IQ2_XS, Type::Q5_K, Type::Q5_1, 256, 160},
      {Type::F16, Type::Q8_0, Type::BF16, 160, 96},    {Type::Q4_1, Type::F32, Type::Q8_0, 64, 32},
      {Type::NVFP4, Type::Q2_0, Type::MXFP4, 320, 96}, {Type::F32, Type::F32, Type::F32, 36, 44}};
  for (ExpertShape& shape : shapes) shape.activation = quant::Activation::limited(1.5F);
  shapes[1].activation = quant::Activation::geglu();
  shapes[2].activation = {.gate_limit = 0.8F, .up_limit = 2, .is_soft = true};
  shapes[4].activation = {.slope = 1.7F, .shift = 1, .gate_limit = 1, .up_limit = 1};
  return shapes;
}

std::vector<float> feed_forward(Workbench& bench, const ExpertShape& shape, int rows, Pass pass) {
  const Operand input = bench.random_operand(rows, shape.width);
  FeedForward weights = shape.at(bench.put(bench.random_experts(shape, 1)));
  weights.gate.scale = 0.9F;
  weights.up.scale = 1.1F;
  weights.down.scale = 1.7F;
  const Rows residual = bench.random_rows(rows, shape.width);
  (bench.device.*pass)([&] { bench.device.feed_forward(input, weights, {residual, 0.3F, true}); });
  return bench.get(residual);
}

std::vector<float> route_and_apply(Workbench& bench, const ExpertShape& shape, int rows) {
  constexpr int kExperts = 3;
  constexpr int kUsed = 2;
  const SelectedExperts selected = {bench.put(std::vector<int>(rows * kUsed)), bench.blank_rows(rows, kUsed).data, rows,
                                    kUsed};
  const ExpertWork work = {
      shape,
      bench.random_operand(rows, shape.width),
      selected,
      bench.blank_rows(rows * kUsed, shape.width),
      bench.put(std::vector<ExpertScales>{{0.7F, 1.2F, 3}, {}, {1.3F, 0.6F, 0.1F}}),
      {bench.random_rows(kExperts, shape.hidden).data, bench.random_rows(kExperts, shape.hidden).data}};
  const Rows scores = bench.random_rows(rows, kExperts);
  const std::byte* experts = bench.put(bench.random_experts(shape, kExperts));
  bench.device.run_once([&] {
    bench.device.route(scores, selected);
    bench.device.apply_experts(work, experts, kExperts);
  });
  return bench.get(work.outputs);
}

std::vector<float> fetch_expert(Workbench& bench, const ExpertShape& shape) {
  const std::vector<std::byte> expert = bench.random_experts(shape, 1);
  ExpertJob job = {bench.put(bench.gpu != nullptr ? std::vector<std::byte>(shape.bytes) : expert), nullptr, 0, 2};
  Buffer pinned;
  if (bench.gpu != nullptr) {
    try {
      pinned = bench.gpu->pin(platform::allocate_pages(shape.bytes), shape.bytes);
    } catch (const Error&) {  // Experts then cross through a staging buffer.
      pinned = bench.gpu->allocate_host(shape.bytes);
    }
    std::ranges::copy(expert, pinned.get());
    job.source = bench.gpu->mapped(pinned.get());
  }
  const ExpertWork work = {
      shape, bench.random_operand(2, shape.width), {nullptr, nullptr, 2, 1}, bench.blank_rows(2, shape.width)};
  const ExpertJobs jobs = {bench.put(std::vector{ExpertJob{}, job}), 2, bench.put(std::vector{1, 0})};
  bench.device.run_once([&] { bench.device.apply_jobs(work, jobs); });
  if (bench.get(job.weights, shape.bytes) != expert) fail("The expert did not arrive in its slot.");
  return bench.get(work.outputs);
}

std::vector<float> mix(Workbench& bench, int used) {
  constexpr int kRows = 3;
  constexpr int kWidth = 260;
  const int selected = kRows * used;
  std::vector<float> outputs = bench.noise(selected * kWidth);
  Mixture mixture = {{nullptr, bench.put(bench.noise(selected)), kRows, used},
                     {},
                     bench.random_rows(kRows, kWidth),
                     bench.put(bench.noise(kRows)),
                     0.22F};
  const Buffer host = bench.device.allocate_host(sizeof(float) * outputs.size());
  if (bench.gpu != nullptr) {
    std::vector<uint16_t> host_rows(selected);
    for (int choice = 0; choice < selected; choice += 3) {
      host_rows[choice] = choice / 3 + 1;
      std::swap_ranges(&outputs[choice * kWidth], &outputs[choice * kWidth] + kWidth,
                       reinterpret_cast<float*>(host.get()) + choice / 3 * kWidth);
    }
    mixture.host_rows = bench.put(host_rows);
    mixture.host_outputs = reinterpret_cast<float*>(host.get());
  }
  mixture.outputs = {bench.put(outputs), selected, kWidth};
  const Rows residual = bench.random_rows(kRows, kWidth);
  bench.device.run_once([&] { bench.device.mix(mixture, residual); });
  return bench.get(residual);
}

std::vector<float> ask_the_host(Workbench& bench, double delay_seconds) {
  std::vector<float> numbers = bench.noise(1024);
  const size_t bytes = sizeof(float) * numbers.size();
  const auto answer = [&](std::span<float> question) {
    std::this_thread::sleep_for(std::chrono::duration<double>(delay_seconds));
    for (float& number : question) number *= 2;
  };
  if (bench.gpu == nullptr) {
    answer(numbers);
    return numbers;
  }
  float* const on_gpu = bench.put(numbers);
  const Buffer mailbox = bench.gpu->allocate_host(bytes);
  const Copy out = {mailbox.get(), on_gpu, bytes};
  const Copy in = {on_gpu, mailbox.get(), bytes};
  static std::atomic<uint64_t> shapes = 0;  // The recording refers to this call's variables, so is never used again.
  bench.gpu->run_step(++shapes, [&] {
    bench.gpu->send({&out, 1});
    bench.gpu->on_host([&] { answer({reinterpret_cast<float*>(mailbox.get()), numbers.size()}); });
    bench.gpu->receive({&in, 1});
  });
  return bench.get(on_gpu, numbers.size());
}

}  // namespace moraine::compute::samples
