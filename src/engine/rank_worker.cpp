#include "engine/rank_worker.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/printable.h"
#include "engine/cache/key.h"
#include "engine/file_watch.h"
#include "engine/remote_runner.h"
#include "engine/runner.h"
#include "placement/placement.h"
#include "placement/wire.h"
#include "plan/pass_buffers.h"
#include "platform/pages.h"
#include "platform/service.h"

namespace moraine::engine {
namespace {

using ranks::Command;
using ranks::Message;

struct OpenModel {
  OpenModel(const std::filesystem::path& path, compute::KvType type)
      : file(path), kv_type(type), layout(models::Model::describe(file, type)) {}

  gguf::Reader file;
  compute::KvType kv_type;
  models::Layout layout;
};

/// A worker's layers, loaded, and the state that rank 0 has allocated for them.
class LoadedPart {
 public:
  LoadedPart(const OpenModel& open, const placement::Settings& settings, placement::Planned planned)
      : layout_(open.layout),
        placement_(settings, layout_, std::move(planned)),
        files_(open.file, nullptr, std::ranges::any_of(placement_.plan().stages, &plan::StagePlan::reads_disk)),
        model_(open.file, open.kv_type, nullptr, device_map(), [](uint64_t /*bytes*/) {}),
        rows_(platform::allocate_pages(plan::residual_bytes(layout_, placement_.plan().window))) {
    for (placement::Stage& stage : placement_.stages())
      runners_.emplace_back(model_, layout_, stage, placement_.plan().context);
    placement_.load_experts(model_.expert_layers(), {});
    files_.check();
    for (Runner& runner : runners_) runner.reserve_step_scratch(layout_);
  }

  Message describe() const {
    Message all;
    for (const placement::Stage& stage : placement_.stages()) all.add(stage.assignment(), stage.room_for_state());
    return all;
  }

  /// Each command's payload is received before anything can fail, since it would be taken for the next command.
  void carry_out(Command command, Message& message, ranks::Peer& leader) {
    switch (command) {
      case Command::kFree:
        return static_cast<void>(memory_.erase(message.take<std::byte*>()));
      case Command::kUpload:
      case Command::kRestore:
      case Command::kZero:
        return write(command, message, leader);
      case Command::kAllocate:
        return leader.reply(allocate(message));
      case Command::kKeep:
      case Command::kDownload:
        return read(command, message, leader);
      case Command::kPrefill:
        return prefill(message, leader);
      case Command::kStep:
        return step(message, leader);
      case Command::kCommit: {
        Runner& runner = runners_[message.take<int>()];
        check_writes();
        runner.commit(message.take<std::vector<compute::RowMeta>>());
        return leader.reply({});
      }
      case Command::kCounters:
        return leader.reply(Message::of(placement_.take_counters(message.take<uint64_t>())));
      case Command::kSurvey:
        return leader.reply(Message::of(placement_.survey()));
      case Command::kUsage:
        return leader.reply(Message::of(placement_.own_usage()));
      case Command::kCheckGpus:
        placement_.check_gpus();
        return leader.reply({});
      case Command::kCheckFiles:
        files_.check();
        return leader.reply({});
      default:
        fail("Command {} is unknown.", static_cast<int>(command));
    }
  }

 private:
  /// The later layers and the head are on other ranks.
  std::vector<models::DeviceLayers> device_map() const {
    std::vector<models::DeviceLayers> map = placement_.device_map();
    const plan::StagePlan& last = placement_.plan().stages.back();
    map.push_back({nullptr, layout_.layer_count() - last.first_layer - last.layers});
    return map;
  }

  Message hold(const compute::Buffer& buffer) {
    memory_[buffer.get()] = buffer;
    return Message::of(buffer.get());
  }

  Message allocate(Message& message) {
    placement::Stage& stage = placement_.stages()[message.take<int>()];
    const auto bytes = message.take<size_t>();
    return hold(stage.allocate_state(bytes, message.take<bool>()));
  }

  void write(Command command, Message& message, ranks::Peer& leader) {
    compute::Device& device = placement_.stages()[message.take<int>()].device();
    auto* const to = message.take<std::byte*>();
    const auto bytes = message.take<size_t>();
    std::vector<std::byte> payload(command == Command::kUpload ? bytes : 0);
    leader.receive_payload(payload);
    try {
      if (command == Command::kZero) return device.zero(to, bytes);
      device.upload(to, command == Command::kUpload ? payload.data() : message.take<std::byte*>(), bytes);
    } catch (const std::exception& error) {
      failed_write_ = error.what();
    }
  }

  /// A write has no reply, so its failure stops all that might use the state.
  void check_writes() const {
    if (failed_write_) throw Error(*failed_write_);
  }

  void read(Command command, Message& message, ranks::Peer& leader) {
    compute::Device& device = placement_.stages()[message.take<int>()].device();
    const auto* const from = message.take<std::byte*>();
    const auto bytes = message.take<size_t>();
    check_writes();
    const compute::Buffer copy = platform::allocate_pages(bytes);
    device.download(copy.get(), from, bytes);
    command == Command::kKeep ? leader.reply(hold(copy)) : leader.reply({}, {copy.get(), bytes});
  }

  compute::Rows rows_at(int first, size_t count) const {
    const compute::Rows all = {reinterpret_cast<float*>(rows_.get()), placement_.plan().window, layout_.row_width()};
    return all.slice(first, static_cast<int>(count));
  }

  void prefill(Message& message, ranks::Peer& leader) {
    const auto stage = message.take<int>();
    const auto first_row = message.take<int>();
    const auto row_meta = message.take<std::vector<compute::RowMeta>>();
    const auto tokens = message.take<std::vector<models::Recent>>();
    const auto upcoming = message.take<std::vector<models::Recent>>();
    const auto sequences = message.take<std::vector<models::SequenceRows>>();
    const auto snapshots = message.take<std::vector<models::Snapshot>>();
    const auto given_rows = message.take<std::vector<int>>();

    const compute::Rows rows = rows_at(runners_.size() > 1 ? first_row : 0, row_meta.size());
    std::vector<float> image_rows(given_rows.size() * layout_.width);
    std::vector<const float*> given(row_meta.size());
    for (size_t index = 0; index < given_rows.size(); ++index)
      given[given_rows[index]] = &image_rows[index * layout_.width];
    if (stage == 0) {
      const bool embeds = runners_[0].plan().first_layer == 0;
      leader.receive_payload(embeds ? std::as_writable_bytes(std::span(image_rows)) : bytes_of(rows));
    }
    check_writes();
    runners_[stage].prefill({row_meta, {tokens, upcoming}, rows, sequences, snapshots, given});
    finish_pass(stage, rows, leader);
  }

  void step(Message& message, ranks::Peer& leader) {
    const auto stage = message.take<int>();
    const auto row_meta = message.take<std::vector<compute::RowMeta>>();
    const auto tokens = message.take<std::vector<models::Recent>>();
    const int count = static_cast<int>(row_meta.size());
    if (stage == 0 && runners_[0].plan().first_layer > 0)
      leader.receive_payload(bytes_of(runners_[0].step_input(count)));
    check_writes();
    const compute::Rows output = is_last(stage) ? rows_at(0, count) : runners_[stage + 1].step_input(count);
    runners_[stage].step(row_meta, tokens, output);
    finish_pass(stage, output, leader);
  }

  void finish_pass(int stage, compute::Rows output, ranks::Peer& leader) {
    files_.check();
    leader.reply({}, bytes_of(is_last(stage) ? output : compute::Rows{}));
  }

  bool is_last(int stage) const { return stage + 1 == std::ssize(runners_); }

  const models::Layout& layout_;
  placement::Placement placement_;
  FileWatch files_;
  models::Model model_;
  std::vector<Runner> runners_;
  compute::Buffer rows_;  ///< Those of a window, on their way in and out and between this rank's stages.
  std::map<const std::byte*, compute::Buffer> memory_;
  std::optional<std::string> failed_write_;
};

/// Takes a worker from opening a model through probing to loading it, as often as rank 0 loads one.
class RankWorker {
 public:
  RankWorker(ranks::Peer& leader, const std::function<std::filesystem::path()>& find_model,
             placement::Settings settings)
      : leader_(leader), find_model_(find_model), settings_(std::move(settings)) {
    settings_.split.clear();
    settings_.world = nullptr;
  }

  void work() {
    for (;;) {
      Message message = leader_.receive();
      const auto command = message.take<Command>();
      try {
        carry_out(command, message);
      } catch (const std::exception& error) {
        leader_.reply_with_error(error);
      }
      if (command == Command::kQuit) return;
    }
  }

 private:
  void carry_out(Command command, Message& message) {
    switch (command) {
      case Command::kQuit:
      case Command::kUnload:
        unload();
        return leader_.reply({});
      case Command::kEcho: {
        std::vector<std::byte> payload(message.take<size_t>());
        leader_.receive_payload(payload);
        return leader_.reply({});
      }
      case Command::kOpen:
        unload();
        open_ = std::make_unique<OpenModel>(find_model_(), message.take<compute::KvType>());
        return leader_.reply(Message::of(open_->file.path().string(), cache::fingerprint(open_->file)));
      case Command::kProbe:
        prober_.reset();
        cpu_ = compute::open_cpu(settings_.cpu);
        prober_ = std::make_unique<probe::Prober>(
            placement::probe_for(*cpu_, settings_, open_->layout, message.take<std::optional<int>>()));
        return leader_.reply(Message::of(prober_->machine(), static_cast<const plan::Limits&>(settings_)));
      case Command::kMeasure:
        placement::measure(*prober_, settings_, open_->layout, message.take<bool>());
        return leader_.reply(Message::of(prober_->machine()));
      case Command::kLoad:
        return load(message);
      default:
        return part_->carry_out(command, message, leader_);
    }
  }

  void load(Message& message) {
    placement::Planned planned = {prober_->machine()};
    planned.plan.stages = message.take<std::vector<plan::StagePlan>>();
    planned.plan.context = message.take<int>();
    planned.plan.window = message.take<int>();
    prober_.reset();
    cpu_.reset();
    part_ = std::make_unique<LoadedPart>(*open_, settings_, std::move(planned));
    leader_.reply(part_->describe());
  }

  void unload() {
    part_.reset();
    prober_.reset();
    cpu_.reset();
    open_.reset();
    platform::return_free_memory();
  }

  ranks::Peer& leader_;
  const std::function<std::filesystem::path()>& find_model_;
  placement::Settings settings_;
  std::unique_ptr<OpenModel> open_;
  std::unique_ptr<compute::Cpu> cpu_;  ///< The prober's.
  std::unique_ptr<probe::Prober> prober_;
  std::unique_ptr<LoadedPart> part_;
};

}  // namespace

void open_on_workers(ranks::World& world, const gguf::Reader& file, compute::KvType kv_type) {
  for (ranks::Peer& peer : world.peers()) peer.start_call(Message::of(Command::kOpen, kv_type));
  const cache::Key own = cache::fingerprint(file);
  for (ranks::Peer& peer : world.peers()) {
    Message reply = peer.finish_call();
    const auto path = reply.take<std::string>();
    if (reply.take<cache::Key>() == own) continue;
    fail("{} has {}, which differs from rank 0's {}. Copy the same model to every PC.", peer.name(), printable(path),
         file.path().string());
  }
}

void work_for_rank_0(ranks::World& world, const std::function<std::filesystem::path()>& find_model,
                     const placement::Settings& settings) {
  if (world.agrees()) RankWorker(world.peers()[0], find_model, settings).work();
}

}  // namespace moraine::engine
