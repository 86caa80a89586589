#include "hub/records.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/ascii.h"
#include "base/log.h"
#include "base/printable.h"
#include "gguf/mmproj_names.h"
#include "gguf/names.h"
#include "hub/folders.h"
#include "hub/json.h"
#include "hub/reference.h"
#include "platform/file.h"

namespace moraine::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;
constexpr const char* kFileName = "pulled.json";
constexpr const char* kMmprojKey = "(mmproj) ";

std::string key_for(const std::string& quant) { return quant.empty() ? "(default)" : lower_case(quant); }

/// Damaged records cost only a check of the files against the server.
Json read_records(const fs::path& folder) {
  Json records;
  try {
    records = read_optional_json(folder / kFileName);
  } catch (const std::runtime_error& error) {
    log::debug("{}", printable(error.what()));
  }
  const Json& version = member(records, "version");
  if (version.is_number() && version > kVersion) {
    fail("{} was written by a newer Moraine. Use that, or another --models-dir.", (folder / kFileName).string());
  }
  return {{"version", kVersion},
          {"models", member(records, "models").is_object() ? records.at("models") : Json::object()},
          {"foreign", member(records, "foreign").is_array() ? records.at("foreign") : Json::array()}};
}

Json read_models(const fs::path& folder) { return read_records(folder).at("models"); }

void write_records(const fs::path& folder, const Json& records) {
  platform::write_file(folder / kFileName, records.dump(2) + "\n");
}

/// Empty for a damaged record.
std::vector<std::string> names_in(const Json& record) {
  std::vector<std::string> names;
  for (const Json& file : record) {
    if (!member(file, "name").is_string()) return {};
    names.push_back(file.at("name").get<std::string>());
    if (!is_safe_file_name(names.back())) return {};
  }
  return names;
}

/// Empty unless all the files of a record are still there in full.
std::vector<std::string> complete_files(const fs::path& folder, const Json& record) {
  std::vector<std::string> names = names_in(record);
  if (names.empty()) return {};
  for (const Json& file : record) {
    std::error_code absent;
    if (member(file, "size") != fs::file_size(folder / file.at("name").get<std::string>(), absent) || absent) return {};
  }
  return names;
}

/// What all the records of one model say.
struct Holding : Pulled {
  std::set<std::string> files{};
};

uint64_t room_taken(const fs::path& path) {
  if (path.filename() != kCheckpointFolder)
    return size_on_disk(path) + size_on_disk(platform::PendingFile::partial_path(path));
  uint64_t bytes = 0;
  for (const std::string& file : files_in(path)) bytes += size_on_disk(path / file);
  return bytes;
}

/// Leaves out the models of which nothing of their own is left.
std::vector<Holding> holdings(const fs::path& folder, const Json& records) {
  std::map<std::string, Holding> models;
  std::set<std::string> in_use;
  for (const Json& record : records.at("models")) {
    const std::vector<std::string> names = names_in(record);
    if (names.empty()) continue;
    Holding& model = models.try_emplace(names.front(), Holding{{names.front()}}).first->second;
    model.files.insert(names.begin(), names.end());
    if (member(record.front(), "is_converted") == true) model.files.insert(kCheckpointFolder);
    if (complete_files(folder, record).empty()) continue;
    model.is_whole = true;
    in_use.insert(names.begin(), names.end());
  }
  std::vector<Holding> all;
  for (auto& [first_file, model] : models) {
    for (const std::string& file : model.files) {
      if (!model.is_whole && !in_use.contains(file)) model.bytes += room_taken(folder / file);
      const std::string name = fs::path(file).filename().string();
      if (model.is_whole && !gguf::is_drafter_file(name) && !gguf::is_mmproj_file(name))
        model.bytes += size_on_disk(folder / file);
    }
    if (model.bytes > 0) all.push_back(std::move(model));
  }
  return all;
}

/// With what was begun of it, and the subfolders that this leaves empty.
void delete_file(const fs::path& folder, const fs::path& name) {
  for (const fs::path& path : {folder / name, platform::PendingFile::partial_path(folder / name)}) {
    std::error_code error;
    name == kCheckpointFolder ? fs::remove_all(path, error) : fs::remove(path, error);
    if (error) fail("Cannot delete {}: {}.", path.string(), error.message());
  }
  std::error_code not_empty;
  for (fs::path parent = name.parent_path(); !parent.empty(); parent = parent.parent_path()) {
    if (!fs::is_symlink(folder / parent, not_empty)) fs::remove(folder / parent, not_empty);
  }
}

/// Without sizes, the record is never taken for that of a whole model.
void record_unsized(const fs::path& folder, const std::string& key, std::span<const std::string> files,
                    bool is_converted) {
  Json records = read_records(folder);
  std::set<std::string> known;
  for (const Json& record : records.at("models")) {
    for (std::string& name : names_in(record)) known.insert(std::move(name));
  }
  const bool resumes = std::ranges::any_of(
      files, [&](const std::string& name) { return fs::exists(platform::PendingFile::partial_path(folder / name)); });
  Json& entry = records.at("models")[key] = Json::array();
  for (const std::string& name : files) {
    entry.push_back({{"name", name}});
    Json& foreign = records.at("foreign");
    if (!fs::exists(folder / name)) {
      foreign.erase(std::remove(foreign.begin(), foreign.end(), name), foreign.end());
    } else if (!resumes && !known.contains(name)) {
      foreign.push_back(name);
    }
  }
  if (is_converted) entry.front()["is_converted"] = true;
  write_records(folder, records);
}

}  // namespace

std::optional<fs::path> find_pulled(const fs::path& folder, const std::string& quant) {
  const std::vector<std::string> names = complete_files(folder, member(read_models(folder), key_for(quant)));
  return names.empty() ? std::nullopt : std::optional(folder / names.front());
}

std::vector<std::string> pulled_files(const fs::path& folder) {
  std::set<std::string> all;
  for (const Json& record : read_models(folder)) {
    for (std::string& name : complete_files(folder, record)) all.insert(std::move(name));
  }
  return {all.begin(), all.end()};
}

std::vector<Pulled> pulls_in(const fs::path& folder) {
  try {
    const std::vector<Holding> all = holdings(folder, read_records(folder));
    return {all.begin(), all.end()};
  } catch (const Error& error) {  // One repository must not hide the others.
    log::debug("{}", printable(error.what()));
    return {};
  }
}

bool is_mmproj_settled(const fs::path& folder, const std::string& first_file) {
  const std::vector<std::string> names = names_in(member(read_models(folder), kMmprojKey + first_file));
  return !names.empty() && size_on_disk(folder / names.back()) > 0;
}

void record_begun(const fs::path& folder, std::span<const std::string> files, bool is_converted) {
  record_unsized(folder, "(begun) " + files.front(), files, is_converted);
}

void record_mmproj(const fs::path& folder, const std::string& first_file, const std::string& mmproj) {
  const std::array files = {first_file, mmproj};
  record_unsized(folder, kMmprojKey + first_file, std::span(files).first(mmproj.empty() ? 1 : 2), false);
}

void record_pulled(const fs::path& folder, const std::string& quant, std::span<const std::string> files) {
  Json records = read_records(folder);
  Json& entry = records.at("models")[key_for(quant)] = Json::array();
  for (const std::string& name : files) entry.push_back({{"name", name}, {"size", fs::file_size(folder / name)}});
  write_records(folder, records);
}

void remove_pull(const fs::path& folder, const std::string& first_file) {
  Json records = read_records(folder);
  std::set<std::string> own;
  std::set<std::string> kept;
  for (const Holding& model : holdings(folder, records)) {
    for (const std::string& file : model.files) {
      if (model.first_file == first_file) {
        own.insert(file);
      } else if (!model.is_whole || file != kCheckpointFolder) {
        kept.insert(file);
      }
    }
  }
  // The files go first, so that one that cannot be deleted is still listed, as a cut download.
  const Json& foreign = records.at("foreign");
  for (const std::string& file : own) {
    if (std::count(foreign.begin(), foreign.end(), file) > 0) {
      log::warning("{} stays, since it was there before the pull.", printable((folder / file).string()));
    } else if (!kept.contains(file)) {
      delete_file(folder, file);
    }
  }
  std::erase_if(records.at("models").get_ref<Json::object_t&>(), [&](const auto& record) {
    const std::vector<std::string> names = names_in(record.second);
    return names.empty() || names.front() == first_file;
  });
  write_records(folder, records);
}

}  // namespace moraine::hub
