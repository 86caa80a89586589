#include "platform/direct_reads.h"

#include <fcntl.h>
#include <liburing.h>
#include <sys/stat.h>
#include <unistd.h>

namespace moraine::platform::native {
namespace {

struct Ring final : ReadBatch {
  explicit Ring(size_t depth) : is_open(io_uring_queue_init(depth, &ring, 0) == 0) {}
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring() override {
    if (is_open) io_uring_queue_exit(&ring);
  }

  /// False if the kernel took only some of them, which leaves the ring unfit for more.
  bool read(std::span<DirectRead> reads) override {
    int queued = 0;
    for (DirectRead& blocks : reads) {
      if (blocks.descriptor < 0) continue;
      io_uring_sqe* entry = io_uring_get_sqe(&ring);
      io_uring_prep_read(entry, blocks.descriptor, blocks.buffer.data(), blocks.buffer.size(), blocks.offset);
      io_uring_sqe_set_data(entry, &blocks);
      ++queued;
    }
    const int submitted = io_uring_submit(&ring);
    for (int done = 0; done < submitted;) {
      io_uring_cqe* completion = nullptr;
      if (io_uring_wait_cqe(&ring, &completion) != 0) continue;  // A signal. The buffers are in use until the end.
      static_cast<DirectRead*>(io_uring_cqe_get_data(completion))->result = completion->res;
      io_uring_cqe_seen(&ring, completion);
      ++done;
    }
    return submitted == queued;
  }

  io_uring ring{};
  bool is_open;
};

}  // namespace

Handle open_direct(const std::filesystem::path& path) {
  Handle file(open(path.c_str(), O_RDONLY | O_DIRECT | O_NONBLOCK | O_CLOEXEC));
  // io_uring would take O_NONBLOCK as a wish not to wait.
  return fcntl(file.get(), F_SETFL, O_DIRECT) == 0 ? std::move(file) : Handle();
}

uint64_t volume_of(const std::filesystem::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_dev : 0;
}

int64_t read_now(const DirectRead& read) {
  return pread(read.descriptor, read.buffer.data(), read.buffer.size(), read.offset);
}

std::unique_ptr<ReadBatch> ReadBatch::create(size_t depth) {
  auto ring = std::make_unique<Ring>(depth);
  return ring->is_open ? std::move(ring) : nullptr;
}

}  // namespace moraine::platform::native
