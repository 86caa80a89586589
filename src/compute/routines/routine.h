#pragma once

#include <variant>

#include "compute/device.h"
#include "compute/family_routines.h"
#include "compute/operation_cost.h"
#include "compute/routines/drafting.h"
#include "compute/routines/patch_block.h"
#include "compute/routines/patches.h"
#include "compute/routines/plain.h"
#include "compute/routines/ring_buffer.h"
#include "compute/routines/stream_norms.h"

namespace moraine::compute {

/// Any routine: one of this folder's, or of a family's. routine_list.h says what a routine is.
struct Routine {
  template <class Work>
  Routine(const Work& given) : work(given) {}

  /// If the routine is a sequence of other operations, calls those and returns true.
  bool expand(Device& device) const;
  OperationCost cost() const;

  FamilyRoutines::AnyOfThemOr<Round, DecodeRows, AddNormalised, AddBias, AddExpertBiases, NormaliseLayer, Ban, Cap,
                              CopyState,  // plain.h
                              CutPatches, AddPositions, Gelu, AttendPatches,
                              MergePatches,                            // patches.h
                              AddPatchAttention, AddPatchFeedForward,  // patch_block.h
                              Remember,                                // ring_buffer.h
                              NormaliseStreams, ReadStreams,           // stream_norms.h
                              PairWithPast, Tap, FindMaxima            // drafting.h
                              >
      work;
};

}  // namespace moraine::compute
