#include "hub/preview.h"

#include <algorithm>
#include <random>
#include <string>

#include "gguf/header.h"
#include "platform/file.h"

namespace moraine::hub {

namespace fs = std::filesystem;

PreviewFolder::PreviewFolder() {
  std::random_device random;
  do {
    root_ = fs::temp_directory_path() / fmt::format("moraine-{:08x}", random());
  } while (!fs::create_directory(root_));
}

PreviewFolder::~PreviewFolder() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

void copy_header(const Repository& repository, const RemoteFile& file, const fs::path& path) {
  // Only the parser knows where the header ends. Each request doubles what it has of the file's start.
  std::string start;
  const auto read = [&](uint64_t offset, std::span<std::byte> to) {
    std::ranges::fill(to, std::byte{0});
    if (offset > start.size()) return;  // Beyond the header.
    if (offset + to.size() > start.size()) {
      const uint64_t end = std::clamp<uint64_t>(2 * start.size(), offset + to.size(), file.size);
      start += repository.read(file.name, start.size(), end - start.size());
      if (start.size() < end) fail("The server sent too few bytes of {}. Try again later.", file.name);
    }
    std::ranges::copy(std::as_bytes(std::span(start)).subspan(offset, to.size()), to.begin());
  };
  gguf::parse_header(gguf::Source{file.name, file.size, read});

  fs::create_directories(path.parent_path());
  platform::PendingFile copy(path);
  copy.write(0, std::as_bytes(std::span(start)));
  copy.resize(file.size);
  copy.commit();
}

}  // namespace moraine::hub
