#include "hub/hub.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "base/printable.h"
#include "document/suggestion.h"
#include "gguf/mmproj_names.h"
#include "gguf/names.h"
#include "gguf/reader.h"
#include "gguf/table_file.h"
#include "hub/architectures.h"
#include "hub/backoff.h"
#include "hub/catalogue.h"
#include "hub/convert.h"
#include "hub/download.h"
#include "hub/folders.h"
#include "hub/hf_cache.h"
#include "hub/hf_settings.h"
#include "hub/local_models.h"
#include "hub/pooling.h"
#include "hub/preview.h"
#include "hub/records.h"
#include "hub/vocabulary.h"

namespace moraine::hub {
namespace {

namespace fs = std::filesystem;

/// The name of the record that leaves a drafter out.
std::string without_drafter(const std::string& quant) { return quant + " without drafter"; }

std::optional<fs::path> find_earlier_pull(const Reference& reference, const Options& options) {
  const fs::path folder = folder_of(reference, options);
  std::vector<std::string> quants = {reference.quant};
  if (reference.quant.empty()) {
    const CatalogueEntry* known = find_in_catalogue(reference.repository());
    quants.emplace_back(known != nullptr ? known->quant : kDefaultQuants.front());
  }
  for (const std::string& quant : quants) {
    std::optional<fs::path> path = find_pulled(folder, quant);
    if (!path && !options.wants_drafter) path = find_pulled(folder, without_drafter(quant));
    if (path) return path;
  }
  return std::nullopt;
}

/// Chooses among what was pulled under other names, and then among what Hugging Face's tools have cached.
std::optional<fs::path> find_without_server(const Reference& reference, const Options& options) {
  const fs::path folder = folder_of(reference, options);
  const std::optional<fs::path> pulled = find_gguf(reference, folder, pulled_files(folder));
  return pulled ? pulled : HfCache(reference, options).find_model();
}

std::string name_hint(const std::string& model, const Options& options) {
  std::vector<std::string> names;
  for (LocalModel& local : local_models(options)) names.push_back(std::move(local.name));
  const std::optional<std::string> closest = document::closest_name(model, names);
  return closest ? fmt::format(" Did you mean \"{}\"?", *closest) : short_name_hint(model);
}

[[noreturn]] void fail_to_open(const std::string& model, const Options& options) {
  std::error_code error;
  static_cast<void>(fs::status(model, error));
  fail(
      "Cannot open {}: {}.{} A model is a GGUF file, a folder, a name from \"moraine list\" or "
      "\"moraine models\", or owner/repo[:quant] on Hugging Face.",
      model, error.message(), name_hint(model, options));
}

bool is_sound_model(const fs::path& path) {
  try {
    return !gguf::Reader(path).tensors().empty();
  } catch (const Error&) {
    return false;
  }
}

/// Empty for a file that is no sound GGUF.
std::string architecture_of(const fs::path& model) {
  try {
    return gguf::Reader(model).metadata().get<std::string>("general.architecture");
  } catch (const Error&) {
    return {};
  }
}

/// `model` lies in a repository's `folder`.
bool lacks_mmproj(const fs::path& folder, const fs::path& model, const Options& options) {
  return !is_mmproj_settled(folder, model.lexically_relative(folder).generic_string()) &&
         options.wants_mmproj(architecture_of(model));
}

/// Where files come from: a repository, or what Hugging Face's tools have cached of it.
struct Origin {
  Origin(Reference named, const Options& options)
      : reference(std::move(named)), repository(reference, options), cache(reference, options) {}
  Origin(const Origin&) = delete;

  Reference reference;
  Repository repository;
  HfCache cache;
};

/// One model on its way from a repository into its local folder.
class Pull {
 public:
  Pull(const Reference& reference, const Options& options)
      : reference_(reference), folder_(folder_of(reference, options)), options_(options), origin_(reference, options) {}

  /// Gets only the headers of the model's files.
  fs::path preview(const PreviewFolder& folder) {
    Choice choice = choose();
    if (choice.files.empty()) {
      fail("{0} has no GGUF files, so its sizes are known only once it is converted. Run \"moraine pull {0}\" first.",
           reference_.repository());
    }
    for (const auto& [origin, file, path] : gguf_copies(choice, folder.path()))
      copy_header(origin->repository, file, path);
    return folder.path() / choice.files.front();
  }

  fs::path run() {
    Choice choice = choose();
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error) fail("Cannot create {}: {}. Name another folder with --models-dir.", folder_.string(), error.message());
    const platform::FileLock lock = wait_for_folder();
    if (const std::optional<fs::path> path = find_earlier_pull(reference_, options_)) return *path;

    if (choice.files.empty()) {
      choice = convert_safetensors();
    } else {
      const std::vector<Copy> copies = gguf_copies(choice, folder_);
      std::vector<std::string> names(copies.size());
      std::ranges::transform(copies, names.begin(), [](const Copy& copy) { return copy.file.name; });
      record_begun(folder_, names, false);
      const fs::path model = folder_ / choice.files.front();
      make_copies(std::span(copies).first(choice.files.size()));
      // Only the model's header tells whether it can use the drafter.
      if (!choice.drafter.empty() && !options_.can_use_drafter(architecture_of(model))) choice.drafter.clear();
      if (!choice.drafter.empty()) make_copies(std::span(copies).subspan(choice.files.size()));
      fetch_mmproj(model);
    }
    record(choice, choice.quant);
    record(choice, reference_.quant);
    return folder_ / choice.files.front();
  }

  /// Fetches only the tower of a model that is here.
  void add_mmproj(const fs::path& model) const {
    const platform::FileLock lock = wait_for_folder();
    fetch_mmproj(model);
  }

 private:
  /// A file of a repository, and where it goes.
  struct Copy {
    const Origin* origin;
    RemoteFile file;
    fs::path path;
  };

  platform::FileLock wait_for_folder() const {
    bool has_waited = false;
    return lock_folder(folder_, [&] {
      if (!std::exchange(has_waited, true)) log::info("Waiting for another pull of {}", reference_.repository());
      pause(std::chrono::milliseconds(100), options_.stop);
    });
  }

  Choice choose() const {
    Choice choice = choose_gguf(reference_, repository_.known_files(), [&](const std::string& file) {
      return gguf::table_shard_in(repository_.read(file, 0, gguf::kTableHeaderBytes));
    });
    // Asked before any folder is made, so that a mistyped name leaves nothing behind.
    repository_.file(choice.files.empty() ? "config.json" : choice.files.front());
    return choice;
  }

  /// `growth` is the room that will be needed afterwards for each byte of these files.
  void make_copies(std::span<const Copy> copies, double growth = 0) const {
    std::vector<Copy> downloads;
    uint64_t needed = 0;
    for (const auto& [origin, file, path] : copies) {
      needed += static_cast<uint64_t>(growth * static_cast<double>(file.size));
      const uint64_t missing = bytes_to_download(file, path);
      if (missing > 0 && origin->cache.link(file, path)) continue;
      needed += missing;
      downloads.push_back({origin, file, path});
    }
    platform::require_space(folder_, needed);
    for (const auto& [origin, file, path] : downloads) download(origin->repository, file, path, options_);
  }

  std::vector<Copy> copies_of(const std::vector<std::string>& names, const fs::path& folder) const {
    std::vector<Copy> copies;
    copies.reserve(names.size());
    for (const std::string& name : names) copies.push_back({&origin_, repository_.file(name), folder / name});
    return copies;
  }

  void fetch(const std::vector<std::string>& names, const fs::path& folder, double growth = 0) const {
    make_copies(copies_of(names, folder), growth);
  }

  void fetch_mmproj(const fs::path& model) const {
    if (!lacks_mmproj(folder_, model, options_)) return;
    const std::string first_file = model.lexically_relative(folder_).generic_string();
    const std::vector<std::string> found = gguf::mmprojs_for(first_file, repository_.known_files());
    if (found.empty()) return record_mmproj(folder_, first_file, "");
    check_file_name(found.front(), reference_.repository());
    record_mmproj(folder_, first_file, found.front());
    fetch({found.front()}, folder_);
  }

  /// A drafter from another repository is stored as if the model's own had it.
  std::vector<Copy> gguf_copies(Choice& choice, const fs::path& folder) {
    std::vector<Copy> copies = copies_of(choice.files, folder);
    const CatalogueEntry* known = find_in_catalogue(reference_.repository());
    if (choice.drafter.empty() && known != nullptr) {
      choice.drafter = known->model.drafter.file;
      const std::optional<Reference> other = parse_reference(known->model.drafter.repository);
      if (other && options_.wants_drafter) drafter_origin_.emplace(*other, options_);
    }
    if (options_.wants_drafter && !choice.drafter.empty()) {
      const Origin& origin = drafter_origin_ ? *drafter_origin_ : origin_;
      copies.push_back({&origin, origin.repository.file(choice.drafter), folder / choice.drafter});
    }
    return copies;
  }

  void record(const Choice& choice, const std::string& quant) const {
    std::vector<std::string> files = choice.files;
    if (!choice.drafter.empty()) {
      record_pulled(folder_, without_drafter(quant), files);
      if (!options_.wants_drafter) return;
      files.push_back(choice.drafter);
    }
    record_pulled(folder_, quant, files);
  }

  /// The small files come first, so that a model that cannot be converted costs no long download.
  void fetch_checkpoint(const fs::path& folder, quant::Type type) const {
    fetch({"config.json"}, folder);
    const Config config(folder / "config.json");
    check_architecture(config);
    if (repository_.find(kRotationManifest)) fetch({kRotationManifest}, folder);
    check_not_rotated(folder);
    for (const char* name : kTokenizerFiles) {
      if (repository_.find(name)) fetch({name}, folder);
    }
    if (!fs::exists(folder / "tokenizer.json")) {
      fail("{} has no tokenizer.json and cannot be converted. Use a GGUF release of it.", reference_.repository());
    }
    if (repository_.find(kModulesFile)) fetch({kModulesFile}, folder);
    if (const std::optional<std::string> pooling = pooling_file(folder)) fetch({*pooling}, folder);
    read_vocabulary(folder, config);

    const quant::TypeInfo& format = quant::info(type);
    const double growth = format.block_bytes / (2.0 * format.block_values);  // Checkpoints have 16 bits a value.
    if (repository_.find(kWeightsFile) || !repository_.find(kWeightsIndex))
      return fetch({kWeightsFile}, folder, growth);
    fetch({kWeightsIndex}, folder);
    fetch(indexed_files(folder / kWeightsIndex), folder, growth);
  }

  Choice convert_safetensors() const {
    Conversion conversion{.folder = folder_ / kCheckpointFolder, .name = reference_.name};
    if (!reference_.quant.empty()) conversion.type = conversion_type(reference_.quant);
    const std::string type(quant::info(conversion.type).name);
    const std::string file = fmt::format("{}-{}.gguf", reference_.name, type);
    conversion.output = folder_ / file;
    const std::string mmproj = "mmproj-" + file;
    record_begun(folder_, std::array{file, mmproj}, true);
    // A checkpoint that is still here may have yet to give its tower.
    if (!is_sound_model(conversion.output) || fs::exists(conversion.folder)) {
      fetch_checkpoint(conversion.folder, conversion.type);
      convert(conversion, options_.begin_step("Converting", "to " + file));
      fs::remove_all(conversion.folder);
    }
    record_mmproj(folder_, file, fs::exists(folder_ / mmproj) ? mmproj : "");
    return {{file}, type};
  }

  const Reference& reference_;
  fs::path folder_;
  const Options& options_;
  Origin origin_;
  std::optional<Origin> drafter_origin_;
  const Repository& repository_ = origin_.repository;
};

/// Has `get` ask the hub for `model`, unless that cannot be reached and something here fits.
template <class Get>
fs::path get_from_hub(const std::string& model, const Options& options, Get get) {
  const std::optional<Reference> reference = parse_reference(model);
  if (!reference) fail_to_open(model, options);
  if (const char* variable = offline_variable()) {
    if (const std::optional<fs::path> path = find_without_server(*reference, options)) return *path;
    fail("{0} is not on this machine, and {1} forbids asking for it. Unset {1}, or name a model that was pulled.",
         printable(model), variable);
  }
  try {
    return get(*reference);
  } catch (const platform::NetworkError&) {
    const std::optional<fs::path> path = find_without_server(*reference, options);
    if (!path) throw;
    log::warning("Cannot reach {}, so {} is used unchecked.", printable(options.endpoint), printable(path->string()));
    return *path;
  }
}

/// Has every step's progress look whether a stop is requested.
Options stoppable(Options options) {
  options.begin_step = [begin = options.begin_step, stop = options.stop](const auto&... step) -> Progress {
    return [progress = begin(step...), stop](uint64_t done, uint64_t total) {
      if (stop.stop_requested()) throw platform::Cancelled();
      progress(done, total);
    };
  };
  return options;
}

/// The model serves without it, so a failure is only a warning.
void add_missing_mmproj(const Reference& reference, const fs::path& model, const Options& options) {
  if (offline_variable() != nullptr || !lacks_mmproj(folder_of(reference, options), model, options)) return;
  try {
    Pull(reference, stoppable(options)).add_mmproj(model);
  } catch (const platform::Cancelled&) {
    throw;
  } catch (const Error& error) {
    log::warning("The model is here, but its vision tower, if it has one, was not fetched. {}",
                 printable(error.what()));
  }
}

/// `level` is that at which it says which model a name was taken for.
std::optional<fs::path> find_here(const std::string& model, const Options& options, log::Level level) {
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (fs::is_directory(status)) return gguf::find_model_in(model);
  if (fs::exists(status)) return model;
  if (const std::optional<Reference> reference = parse_reference(model)) {
    if (std::optional<fs::path> path = find_earlier_pull(*reference, options)) return path;
    // A model that lacks only its drafter is left to be pulled.
    if (find_earlier_pull(*reference, {.models_dir = options.models_dir, .wants_drafter = false})) return std::nullopt;
  }
  const std::optional<LocalModel> local = find_local(local_models(options), model);
  if (!local) return std::nullopt;
  log::write(level, fmt::format("Using {} from {}", printable(local->name), source_name(local->source)));
  return local->path;
}

}  // namespace

std::optional<fs::path> locate(const std::string& model, const Options& options) {
  return find_here(model, options, log::Level::kDebug);
}

fs::path resolve(const std::string& model, const Options& options) {
  const std::optional<fs::path> path = find_here(model, options, log::Level::kInfo);
  return path ? *path : pull(model, options);
}

fs::path pull(const std::string& model, const Options& options) {
  if (const std::optional<Reference> reference = parse_reference(model)) {
    if (const std::optional<fs::path> path = find_earlier_pull(*reference, options)) {
      add_missing_mmproj(*reference, *path, options);
      return *path;
    }
  }
  return get_from_hub(model, options, [&](const Reference& reference) {
    log::info("{} is not a local path. Pulling {} from {}", printable(model), reference.repository(),
              printable(options.endpoint));
    const Options watched = stoppable(options);
    return Pull(reference, watched).run();
  });
}

void preview(const std::string& model, const Options& options, const PreviewReader& read) {
  if (const std::optional<fs::path> path = find_here(model, options, log::Level::kInfo)) return read(*path, true);
  std::optional<PreviewFolder> folder;
  const fs::path path = get_from_hub(model, options, [&](const Reference& reference) {
    log::info("{} has not been pulled. Reading its headers from {}", printable(model), printable(options.endpoint));
    return Pull(reference, options).preview(folder.emplace());
  });
  read(path, !folder || !folder->holds(path));
}

}  // namespace moraine::hub
