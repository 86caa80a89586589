#include "platform/disk_reader.h"

#include <algorithm>
#include <array>

#include "base/portable.h"
#include "platform/pages.h"

namespace moraine::platform {
namespace {

using native::kBlock;

constexpr size_t kBufferBytes = DiskReader::kMostBytes + kBlock;

/// The whole blocks around a read.
native::DirectRead blocks_around(const DiskRead& read, std::byte* memory) {
  const size_t skipped = read.offset % kBlock;
  return {read.file->descriptor(), read.offset - skipped, {memory, round_up(skipped + read.to.size(), kBlock)}};
}

}  // namespace

DirectFile::DirectFile(const InputFile& file, bool is_wanted) : file_(&file), volume_(native::volume_of(file.path())) {
  if (!is_wanted) return;
  direct_ = native::open_direct(file.path());
  // Some file systems refuse only the reads, as does a disk whose sectors are larger than a block.
  const std::shared_ptr<std::byte> block = allocate_pages(kBlock);
  if (native::read_now({direct_.get(), 0, {block.get(), kBlock}}) <= 0) direct_ = Handle();
}

DiskReader::DiskReader(bool tries_ring) : ring_(tries_ring ? native::ReadBatch::create(kRingDepth) : nullptr) {
  buffers_ = allocate_pages(depth() * kBufferBytes);
}

void DiskReader::read(std::span<const DiskRead> reads) {
  std::array<native::DirectRead, kRingDepth> all;
  for (size_t index = 0; index < reads.size(); ++index)
    all[index] = blocks_around(reads[index], buffers_.get() + index * kBufferBytes);
  if (ring_ && !ring_->read(std::span(all).first(reads.size()))) ring_.reset();

  for (size_t index = 0; index < reads.size(); ++index) {
    const auto& [file, offset, to] = reads[index];
    native::DirectRead& blocks = all[index];
    const size_t skipped = offset - blocks.offset;
    if (blocks.result < 0 && file->is_direct()) blocks.result = native::read_now(blocks);
    if (blocks.result >= static_cast<int64_t>(skipped + to.size())) {
      std::ranges::copy(blocks.buffer.subspan(skipped, to.size()), to.begin());
    } else {
      file->buffered().read(offset, to);  // It either succeeds or names what is wrong.
    }
  }
}

}  // namespace moraine::platform
