#include "platform/direct_reads.h"

#include <vector>

#include "platform/windows/win32.h"

namespace moraine::platform::native {
namespace {

/// Windows refuses any other read. Wine does not, and would hide the mistake from the tests.
bool is_allowed(const DirectRead& read) {
  const auto address = reinterpret_cast<uintptr_t>(read.buffer.data());
  return read.descriptor >= 0 && (read.offset | read.buffer.size() | address) % kBlock == 0;
}

class OverlappedBatch final : public ReadBatch {
 public:
  explicit OverlappedBatch(size_t depth) : slots_(depth) {}

  bool read(std::span<DirectRead> reads) override {
    for (size_t index = 0; index < reads.size(); ++index) {
      const DirectRead& next = reads[index];
      Slot& slot = slots_[index];
      slot.is_under_way = is_allowed(next) && Overlapped::has_started(ReadFile(raw(next.descriptor), next.buffer.data(),
                                                                               portion(next.buffer.size()), nullptr,
                                                                               slot.transfer.at(next.offset)));
    }
    for (size_t index = 0; index < reads.size(); ++index) {
      if (slots_[index].is_under_way) reads[index].result = slots_[index].transfer.finish(raw(reads[index].descriptor));
    }
    return true;
  }

 private:
  struct Slot {
    Overlapped transfer;
    bool is_under_way = false;
  };

  std::vector<Slot> slots_;
};

}  // namespace

Handle open_direct(const std::filesystem::path& path) {
  return create_file(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_NO_BUFFERING | FILE_FLAG_OVERLAPPED);
}

uint64_t volume_of(const std::filesystem::path& path) {
  const Handle file = open_direct(path);
  BY_HANDLE_FILE_INFORMATION about{};
  return file.get() >= 0 && GetFileInformationByHandle(raw(file), &about) != 0 ? about.dwVolumeSerialNumber : 0;
}

int64_t read_now(const DirectRead& read) {
  return is_allowed(read) ? Overlapped().read(raw(read.descriptor), read.offset, read.buffer) : -1;
}

std::unique_ptr<ReadBatch> ReadBatch::create(size_t depth) { return std::make_unique<OverlappedBatch>(depth); }

}  // namespace moraine::platform::native
