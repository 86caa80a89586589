#pragma once

#include <cstdint>

namespace moraine::ranks {

/// What rank 0 asks of a worker: the first value of each message. Addresses are the worker's own, and rank 0 only
/// stores them. A stage is numbered among the worker's.
enum class Command : uint8_t {
  kQuit,
  kEcho,     ///< bytes, payload
  kOpen,     ///< KV type -> the file's name and fingerprint
  kProbe,    ///< context -> machine, limits
  kMeasure,  ///< whether to time the disk -> machine
  kLoad,     ///< stages, context, window -> each stage's assignment and room for state
  kUnload,

  kAllocate,  ///< stage, bytes, whether it is a KV page -> address
  kKeep,      ///< stage, address, bytes -> the address of a copy in RAM
  kDownload,  ///< stage, address, bytes -> payload
  // These four have no reply. If one fails, so does every later pass until `kUnload`.
  kUpload,   ///< stage, address, bytes, payload
  kRestore,  ///< stage, address, bytes, the address of a copy
  kZero,     ///< stage, address, bytes
  kFree,     ///< address

  kPrefill,  ///< stage, the chunk; rows as the first stage's payload -> rows from the last stage
  kStep,     ///< stage, row metadata, tokens; rows likewise
  kCommit,   ///< stage, row metadata

  kCounters,  ///< rows -> counters
  kSurvey,    ///< -> survey
  kUsage,     ///< -> usage
  kCheckGpus,
  kCheckFiles,
};

}  // namespace moraine::ranks
