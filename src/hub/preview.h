#pragma once

#include <filesystem>

#include "hub/repository.h"

/// A model's files without their weights, which is all that a plan needs.
namespace moraine::hub {

/// A temporary folder that is deleted with its contents.
class PreviewFolder {
 public:
  PreviewFolder();
  PreviewFolder(const PreviewFolder&) = delete;
  PreviewFolder& operator=(const PreviewFolder&) = delete;
  ~PreviewFolder();

  /// One level down, since a table and a drafter are also looked for in the folder above a model.
  std::filesystem::path path() const { return root_ / "model"; }
  bool holds(const std::filesystem::path& file) const { return file.native().starts_with(root_.native()); }

 private:
  std::filesystem::path root_;
};

/// Makes `path` a sparse file of the size of a remote GGUF file, with its header.
void copy_header(const Repository& repository, const RemoteFile& file, const std::filesystem::path& path);

}  // namespace moraine::hub
