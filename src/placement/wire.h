#pragma once

#include <tuple>

#include "experts/survey.h"
#include "plan/machine.h"
#include "ranks/message.h"

// How descriptions of a rank cross the network. A structured binding stops compiling when its struct gains a field.
namespace moraine::ranks {

template <>
struct Fields<plan::CpuProfile> {
  static auto of(auto& value) {
    auto& [name, threads, speed, memory_rate] = value;
    return std::tie(name, threads, speed, memory_rate);
  }
};

template <>
struct Fields<plan::ScratchSizes> {
  static auto of(auto& value) {
    auto& [step, wide_step, chunks] = value;
    return std::tie(step, wide_step, chunks);
  }
};

template <>
struct Fields<plan::GpuProfile> {
  static auto of(auto& value) {
    auto& [name, free, overhead, is_unified, unusable, speed, link_rate, operation_seconds, scratch] = value;
    return std::tie(name, free, overhead, is_unified, unusable, speed, link_rate, operation_seconds, scratch);
  }
};

template <>
struct Fields<plan::Machine> {
  static auto of(auto& value) {
    auto& [ram, cpu, gpus, disk_rate, pinnable_ram] = value;
    return std::tie(ram, cpu, gpus, disk_rate, pinnable_ram);
  }
};

template <>
struct Fields<plan::Limits> {
  static auto of(auto& value) {
    auto& [gpus, vram, link_rates, split, ram, serving] = value;
    return std::tie(gpus, vram, link_rates, split, ram, serving);
  }
};

template <>
struct Fields<experts::LayerSurvey> {
  static auto of(auto& value) {
    auto& [tiers, heat] = value;
    return std::tie(tiers, heat);
  }
};

template <>
struct Fields<experts::Survey> {
  static auto of(auto& value) {
    auto& [layers, vram_bytes, ram_bytes, disk_bytes] = value;
    return std::tie(layers, vram_bytes, ram_bytes, disk_bytes);
  }
};

}  // namespace moraine::ranks
