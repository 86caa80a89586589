#pragma once

#include <functional>
#include <span>

#include "models/tower.h"
#include "models/vision/tower_loader.h"

namespace moraine::models {

/// The program for one segment, given its index and its address on the device.
using SegmentProgram = std::function<void(int index, const std::byte* segment)>;

/// Runs a prefill program for each segment in turn, and waits for the last. A GPU holds two segments at a time: the
/// next crosses PCIe while it computes with this one. Throws `compute::DeviceFull`.
void stream_segments(const TowerDevice& on, std::span<const Segment> segments, const SegmentProgram& program);

}  // namespace moraine::models
