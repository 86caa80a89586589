#include "engine/model_spec.h"

#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/log.h"
#include "base/printable.h"
#include "engine/image_encoder.h"
#include "gguf/names.h"
#include "models/drafters/draft_head.h"
#include "models/model.h"

namespace moraine::engine {
namespace {

namespace fs = std::filesystem;

constexpr double kMostLoss = 0.05;

/// Publishers keep a head beside the model or in `MTP/`, and may put each quantisation in a folder of its own. The one
/// that shares the most of its name with the model comes first, and of those the smallest.
std::vector<fs::path> heads_near(const fs::path& model) {
  const std::string model_name = lower_case(model.filename().string());
  std::error_code error;
  const fs::path own = fs::absolute(model, error).parent_path();

  std::vector<std::tuple<ptrdiff_t, uintmax_t, fs::path>> found;
  for (const fs::path& folder : {own, own / "MTP", own.parent_path(), own.parent_path() / "MTP"}) {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
      const std::string name = lower_case(entry.path().filename().string());
      if (!gguf::is_drafter_file(name) || !entry.is_regular_file(error)) continue;
      const std::string_view stem = std::string_view(name).substr(name.find('-') + 1);
      found.emplace_back(model_name.end() - std::ranges::mismatch(model_name, stem).in1, entry.file_size(error), entry);
    }
  }
  std::ranges::sort(found);
  std::vector<fs::path> paths(found.size());
  std::ranges::transform(found, paths.begin(), [](const auto& entry) { return std::get<fs::path>(entry); });
  return paths;
}

bool has_own_head(const gguf::Reader& model) {
  const auto is_heads = [](const gguf::Tensor& tensor) { return tensor.name.ends_with(".nextn.eh_proj.weight"); };
  return std::ranges::any_of(model.tensors(), is_heads);
}

}  // namespace

ModelSpec::ModelSpec(const gguf::Reader& model, compute::KvType kv_type, const drafting::Settings& draft, Mmproj mmproj)
    : model_(model),
      kv_type_(kv_type),
      needs_head_(draft.mode == drafting::Mode::kHead || !draft.file.empty()),
      weighs_head_(!needs_head_ && !draft.depth),
      mmproj_(std::move(mmproj)),
      without_head_(describe(nullptr)),
      layout_(without_head_) {
  if (!draft.wants_head()) return;
  std::vector<fs::path> paths = draft.file.empty() ? heads_near(model.path()) : std::vector{draft.file};
  if (draft.file.empty() && has_own_head(model)) paths.insert(paths.begin(), model.path());
  std::optional<std::string> first_refusal;
  for (const fs::path& path : paths) {
    try {
      take_head(path);
      return;
    } catch (const models::ForeignHead& error) {
      // A folder may hold many models, and another kind's head is not worth a warning.
      if (needs_head_ && !first_refusal) first_refusal = error.what();
    } catch (const Error& error) {
      if (!first_refusal) first_refusal = error.what();
    }
  }
  if (needs_head_) {
    fail("{}", first_refusal.value_or("--draft mtp needs a draft head, and there is none in the model's file or in an "
                                      "mtp-*.gguf beside it. Name its file, or use --draft lookup."));
  }
  if (first_refusal) log::warning("{} Only lookup will draft.", printable(*first_refusal));
}

models::Layout ModelSpec::describe(const gguf::Reader* head) const {
  models::Layout layout = models::Model::describe(model_, kv_type_, head);
  if (mmproj_.tokens) layout.tower_bytes = mmproj_.tokens->tower().bytes() + ImageEncoder::kKeptBytes;
  layout.host_bytes += layout.tower_bytes;
  return layout;
}

void ModelSpec::take_head(const fs::path& path) {
  other_file_ = path == model_.path() ? nullptr : std::make_unique<const gguf::Reader>(path);
  const gguf::Reader& file = other_file_ ? *other_file_ : model_;
  const std::string refusal = path.filename().string() + " cannot draft for this model.";
  try {
    layout_ = describe(&file);
  } catch (const models::ForeignHead& error) {
    fail<models::ForeignHead>("{} {}", refusal, error.what());
  } catch (const Error& error) {
    fail("{} {}", refusal, error.what());
  }
  head_ = &file;
}

void ModelSpec::drop_head(const Error& cause) {
  log::info("Trying without the draft head. {}", printable(cause.what()));
  layout_ = without_head_;
  head_ = nullptr;
}

void ModelSpec::approve(const placement::Planned& planned, const plan::Limits& limits,
                        std::optional<int> context) const {
  if (layout_.first_tap && *layout_.first_tap < planned.plan.stages.back().first_layer) {
    fail("This draft head needs layers {} to {} on one device, and the plan divides them.", *layout_.first_tap,
         layout_.layer_count() - 1);
  }
  if (head_ == nullptr || !weighs_head_ || !planned.shares.empty()) return;
  // The head's cost while it is not drafting: its experts get evicted, but its dense weights keep their memory.
  plan::ModelSizes resting = layout_;
  resting.head.expert_bytes = 0;
  const auto speed = [&](const plan::ModelSizes& sizes) {
    return plan::make_plan(planned.machine, sizes, limits, context).forecast.decode;
  };
  const double loss = 1 - speed(resting) / speed(without_head_);
  if (loss > kMostLoss) fail("It would slow plain steps by {:.0f}%. --draft mtp keeps it.", 100 * loss);
}

}  // namespace moraine::engine
