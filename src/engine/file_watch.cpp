#include "engine/file_watch.h"

namespace moraine::engine {

FileWatch::FileWatch(const gguf::Reader& model, const gguf::Reader* head, bool reads_experts)
    : reads_experts_(reads_experts) {
  for (const gguf::Reader* reader : {&model, head == &model ? nullptr : head}) {
    if (reader == nullptr) continue;
    for (const platform::InputFile& shard : reader->shards()) files_.push_back({&shard});
  }
}

void FileWatch::check() {
  for (auto& [file, checked_reads] : files_) {
    const uint64_t reads = file->reads();
    if (reads_experts_ || reads != checked_reads) file->check_unchanged();
    checked_reads = reads;
  }
}

}  // namespace moraine::engine
