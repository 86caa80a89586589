#include "models/tower.h"

#include "base/error.h"
#include "base/printable.h"
#include "models/vision/tower_loader.h"

namespace moraine::models {
namespace {

KnownTower find_tower(const TowerLoader& loader) {
  const Keys& keys = loader.keys();
  const auto projector = keys.get("vision.projector_type", keys.get<std::string>("projector_type", ""));
  if (keys.architecture() != "clip" || projector.empty()) fail("It has no vision tower. Name an mmproj-*.gguf file.");
  const std::string& architecture = loader.model_keys().architecture();
  std::string_view wanted;
  for (const KnownTower& known : all_towers()) {
    if (known.architecture != architecture) continue;
    if (known.projector == projector) return known;
    if (wanted.empty()) wanted = known.projector;
  }
  if (wanted.empty()) fail("Moraine's {} takes no images.", printable(architecture));
  fail("Its projector is of the type \"{}\", and {} needs \"{}\".", printable(projector), architecture, wanted);
}

}  // namespace

std::unique_ptr<const Tower> Tower::describe(const gguf::Reader& model, const gguf::Reader& mmproj) {
  return build({model, mmproj, false, nullptr});
}

std::unique_ptr<const Tower> Tower::load(const gguf::Reader& model, const gguf::Reader& mmproj, compute::Gpu* gpu) {
  std::unique_ptr<const Tower> tower = build({model, mmproj, true, gpu});
  mmproj.check_unchanged();
  return tower;
}

std::unique_ptr<const Tower> Tower::build(TowerLoader&& loader) {
  std::unique_ptr<Tower> tower = find_tower(loader).load(loader);
  loader.require_all_used();
  tower->bytes_ = loader.bytes();
  return tower;
}

Tower::Tower(const TowerLoader& loader, std::string_view placeholder)
    : placeholder_(placeholder), row_token_(loader.token(placeholder)) {}

}  // namespace moraine::models
