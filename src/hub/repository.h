#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hub/hub.h"
#include "hub/reference.h"
#include "platform/http.h"

namespace moraine::hub {

struct RemoteFile {
  std::string name;
  uint64_t size = 0;
  std::string hash;  ///< Empty if the server offers none.
};

/// The main branch of a repository on Hugging Face or a mirror.
class Repository {
 public:
  /// Asks for the list of files, which some mirrors do not offer. Throws `NetworkError` if no server answers.
  Repository(const Reference& reference, const Options& options);

  /// Without the server's list, only a file that the reference names in full is known, with its other shards.
  std::vector<std::string> known_files() const;
  std::optional<RemoteFile> find(const std::string& name) const;
  /// Throws `Error` if there is no such file.
  RemoteFile file(const std::string& name) const;
  /// `count` bytes of a file from `first` on, or fewer if it ends before.
  std::string read(const std::string& name, uint64_t first, size_t count) const;

  platform::HttpRequest request_for(const std::string& name) const;
  /// Explains a status that is not a success.
  [[noreturn]] void fail_for_status(int status, const std::string& name) const;

 private:
  void list();
  platform::HttpResponse ask_for_page(const std::string& query, std::string& body);
  /// Calls `send` until the server is not busy. Throws `NetworkError` if it stays so, or cannot be reached.
  platform::HttpResponse ask(const std::function<platform::HttpResponse()>& send) const;

  std::string name_;
  std::string named_file_;
  std::string named_table_;
  std::string endpoint_;
  platform::HttpRequest credentials_;
  bool has_stored_token_;  ///< Whether the token is that of `hf auth login`.
  std::optional<std::map<std::string, RemoteFile>> listing_;
};

}  // namespace moraine::hub
