#include "cli/served_library.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/log.h"
#include "base/printable.h"
#include "base/saturating.h"
#include "chat/embedding.h"
#include "cli/advice.h"
#include "cli/estimates.h"
#include "hub/reference.h"
#include "platform/memory.h"
#include "server/shared_loader.h"

namespace moraine::cli {
namespace {

constexpr double kFreshSeconds = 2;
constexpr double kAnyAge = std::numeric_limits<double>::infinity();

/// One that cannot be read gets its error when a request names it.
bool embeds(const hub::LocalModel& model) {
  try {
    return chat::embedding_width(gguf::Reader(model.path).metadata()) > 0;
  } catch (const Error&) {
    return false;
  }
}

/// The default model may be a file that lies in none of the known folders. Returns its name among `models`.
std::string add_default(std::vector<hub::LocalModel>& models, const ModelArgument& argument) {
  const std::string& name = argument.default_name;
  if (std::error_code absent; name.empty() || hub::find_local(models, name) || !std::filesystem::exists(name, absent))
    return name;
  try {
    const gguf::Reader file(name);
    const auto is_it = [&](const hub::LocalModel& model) {
      return std::filesystem::equivalent(model.path, file.path());
    };
    if (const auto listed = std::ranges::find_if(models, is_it); listed != models.end()) return listed->name;
    return models
        .emplace_back(
            hub::LocalModel{file.path().filename().string(), file.path(), server::bytes_of(file), hub::Source::kUser})
        .name;
  } catch (const std::exception& error) {
    log::debug("{}", printable(error.what()));
    return name;
  }
}

server::ModelEntry entry_of(const hub::LocalModel& model, const std::vector<server::ModelEntry>& known) {
  server::ModelEntry entry{.name = model.name,
                           .path = model.path,
                           .bytes = model.bytes,
                           .modified = server::unix_time_of(model.path),
                           .source = std::string(hub::source_name(model.source)),
                           .is_deletable = model.source == hub::Source::kMoraine};
  const auto same = std::ranges::find(known, model.path, &server::ModelEntry::path);
  entry.embeds = same != known.end() && same->modified == entry.modified ? same->embeds : embeds(model);
  return entry;
}

}  // namespace

ServedLibrary::ServedLibrary(const ServeOptions& options, ModelSettings settings, std::filesystem::path prompts)
    : options_(options), settings_(std::move(settings)), prompts_(std::move(prompts)), residency_([&options] {
        const uint64_t cap = options.engine.placement.ram.value_or(UINT64_MAX);
        return less(std::min(cap, plan::usable_ram(platform::available_ram())), options.scheduler.request_ram);
      }) {}

std::shared_ptr<const ServedLibrary::Listing> ServedLibrary::listing(double seconds) {
  const auto latest = [this] {
    const std::scoped_lock lock(listing_mutex_);
    return listing_;
  };
  if (auto known = latest(); known && known->age.seconds() < seconds) return known;
  const std::scoped_lock searching(search_mutex_);
  const std::shared_ptr<const Listing> earlier = latest();
  const std::vector<server::ModelEntry> none;
  Listing fresh{hub::local_models(options_.model.hub), hub::cut_downloads(options_.model.hub)};
  fresh.default_name = add_default(fresh.models, options_.model);
  for (const hub::LocalModel& model : fresh.models)
    fresh.entries.push_back(entry_of(model, earlier ? earlier->entries : none));
  const std::scoped_lock lock(listing_mutex_);
  return listing_ = std::make_shared<Listing>(std::move(fresh));
}

std::vector<server::ModelEntry> ServedLibrary::list() { return listing(kFreshSeconds)->entries; }

std::optional<server::ModelEntry> ServedLibrary::find(const std::string& name) {
  for (const double seconds : {kAnyAge, 0.0}) {
    const std::shared_ptr<const Listing> known = listing(seconds);
    const std::optional<hub::LocalModel> model = hub::find_local(known->models, name);
    if (std::error_code absent; model && std::filesystem::exists(model->path, absent))
      return *std::ranges::find(known->entries, model->name, &server::ModelEntry::name);
  }
  return std::nullopt;
}

std::string ServedLibrary::default_name() { return listing(kAnyAge)->default_name; }

std::shared_ptr<server::ServedModel> ServedLibrary::open(const server::ModelEntry& model) {
  ServeOptions options = settings_.options_for(model.name);
  options.scheduler.request_ram = options_.scheduler.request_ram;
  if (options.scheduler.cache.folder.empty()) keep_prompts(options.scheduler.cache);
  const auto file = std::make_shared<const gguf::Reader>(model.path);
  const engine::Mmproj mmproj = chat::find_mmproj(*file, options.model.mmproj);
  const auto load = [this, shared = server::shared_loader(residency_, model.name, file, options.engine_with(mmproj),
                                                          options.scheduler)](server::ModelHost& host,
                                                                              const Progress& progress) {
    machine(false);
    return shared(host, progress);
  };
  return std::make_shared<server::ServedModel>(
      model.name, options.scheduler.slots, file, [&] { return options.frontend_for(*file, mmproj); }, load,
      server::ModelHost::Options{.idle = options.idle, .is_only_model = false});
}

void ServedLibrary::keep_prompts(engine::CacheSettings& cache) const {
  if (prompts_.empty()) return;
  cache.folder = prompts_;
  cache.disk_bytes = std::min<uint64_t>(cache.disk_bytes, std::filesystem::space(prompts_).available / 4);
  cache.saves_when_idle = false;
  cache.folder_ends = prompts_end_.get_token();
}

std::optional<plan::Machine> ServedLibrary::machine(bool measures) {
  const std::scoped_lock lock(machine_mutex_);
  if (machine_ && !measures) return machine_;
  residency_.if_vacant([&] {
    placement::Settings settings = options_.engine.placement;
    settings.probes.only_recalls = !measures;
    machine_ = machine_for_estimates(std::nullopt, settings);
  });
  return machine_;
}

std::vector<server::CatalogueEntry> ServedLibrary::catalogue() {
  const std::shared_ptr<const Listing> here = listing(0);
  std::vector<server::CatalogueEntry> entries;
  for (const Prospect& model :
       advise(machine(true).value_or(plan::Machine{}), options_.engine, options_.model.hub).prospects) {
    const std::optional<hub::LocalModel> local = hub::find_local(here->models, model.name);
    entries.push_back({.name = model.name,
                       .title = model.title,
                       .local_name = local ? std::optional(local->name) : std::nullopt,
                       .download_bytes = model.download_bytes,
                       .fits = model.fits,
                       .disk_share = model.disk_share,
                       .tokens_per_second = model.fits ? std::optional(model.decode) : std::nullopt,
                       .is_recommended = model.is_recommended});
  }
  return entries;
}

void ServedLibrary::check_pullable(const std::string& name) {
  if (hub::parse_reference(name)) return;
  fail("\"{:.200}\" is neither a short name nor a Hugging Face owner/repo[:quant].{}", name,
       hub::short_name_hint(name));
}

void ServedLibrary::pull(const std::string& name, const BeginStep& begin_step, const std::stop_token& stop) {
  hub::Options options = settings_.options_for(name).model.hub;
  options.models_dir = options_.model.hub.models_dir;
  options.begin_step = begin_step;
  options.stop = stop;
  hub::pull(name, options);
  listing(0);
}

std::vector<server::ModelEntry> ServedLibrary::stopped_pulls(const std::vector<std::string>& running) {
  const std::shared_ptr<const Listing> known = listing(kFreshSeconds);
  std::vector<server::ModelEntry> stopped;
  for (const hub::LocalModel& cut : known->cut_downloads) {
    const auto is_it = [&](const std::string& name) { return hub::find_local({&cut, 1}, name).has_value(); };
    if (std::ranges::none_of(running, is_it))
      stopped.push_back({.name = cut.name, .path = cut.path, .bytes = cut.bytes});
  }
  return stopped;
}

void ServedLibrary::remove(const server::ModelEntry& model) {
  const std::shared_ptr<const Listing> known = listing(0);
  for (const auto* list : {&known->models, &known->cut_downloads}) {
    if (const auto local = std::ranges::find(*list, model.path, &hub::LocalModel::path); local != list->end())
      hub::remove_model(*local);
  }
  listing(0);
}

}  // namespace moraine::cli
