#include "bench/studies/rig.h"

#include <algorithm>
#include <thread>

#include "base/units.h"
#include "bench/cells/provenance.h"
#include "platform/process.h"
#include "platform/socket.h"

namespace moraine::bench {
namespace {

constexpr const char* kHost = "127.0.0.1";
constexpr size_t kLogBytes = 64 * kKiB;
constexpr std::chrono::milliseconds kPollTime(20);

class Interrupted : public Error {
 public:
  using Error::Error;
};

class TimedOut : public Error {
 public:
  using Error::Error;
};

class PortTaken : public Error {
 public:
  using Error::Error;
};

std::string key_of(const Arm& arm) {
  if (!arm.key_variable.empty()) return platform::environment_variable(arm.key_variable);
  const auto flag = std::ranges::find(arm.command, "--api-key");
  return arm.command.end() - flag > 1 ? flag[1] : "";
}

/// A cell's command must say all that its server was told, and no run may warm the next one's caches.
Words server_environment() {
  Words variables = platform::own_environment();
  std::erase_if(variables, [](const std::string& variable) { return variable.starts_with("MORAINE_"); });
  variables.insert(variables.end(), {"MORAINE_CONFIG=none", "MORAINE_EXPERT_HISTORY=off"});
  return variables;
}

std::optional<int> vocabulary_of(const Variant& variant, Study::Prompts prompts) {
  if (!variant.model || variant.model->vocabulary == 0 || prompts == Study::Prompts::kText) return std::nullopt;
  const bool takes_ids = prompts == Study::Prompts::kIds || variant.model->is_stand_in;
  return takes_ids ? std::optional(variant.model->vocabulary) : std::nullopt;
}

int claim_port(std::optional<int> wanted) {
  try {
    return platform::Listener(kHost, wanted.value_or(0)).port();
  } catch (const Error& error) {
    if (!wanted) throw;
    fail<PortTaken>("Another program may hold port {}, so no server was started. {}", *wanted, error.what());
  }
}

}  // namespace

Rig::Rig(const Variant& variant, const Study& study, const platform::StopTrap& trap, uint64_t seed)
    : variant_(variant),
      study_(study),
      trap_(trap),
      key_(key_of(variant.arm)),
      redactor_(variant.arm.command, key_),
      player_(seed, vocabulary_of(variant, study.prompts)) {
  provenance_ = {
      .client = own_build(),
      .command = redactor_.command(),
      .url = redactor_.text(variant.arm.url),
      .programs = identify_programs(variant.arm.command),
      .settings = {{"prompts", vocabulary_of(variant, study.prompts) ? "ids" : "text"}, {"seed", std::to_string(seed)}},
      .model = variant.model,
      .machine = identify_machine(watch_.cards())};
}

Cell Rig::new_cell(const Workload& workload) const {
  Cell cell{.name = cell_name(variant_.arm.name, variant_.axes, workload.name),
            .arm = variant_.arm.name,
            .axes = variant_.axes,
            .workload = workload,
            .provenance = provenance_};
  cell.provenance.date = current_date();
  cell.provenance.settings["server"] = client_ || !variant_.arm.url.empty() ? "reused" : "fresh";
  return cell;
}

bool Rig::measure(Cell& cell, int repetitions) {
  const bool starts_server = !client_ && variant_.arm.url.empty();
  return use(cell, [&](const Client& client) {
    cell.provenance.build = redactor_.text(client.build());
    player_.warm_up(client, cell);
    if (starts_server) cell.provenance.settings["warm_after"] = fmt::format("{:.2f}", stopwatch_.seconds());
    watch_.start();
    for (int done = 0; done < repetitions; ++done) player_.repeat(client, cell);
    watch_.finish(server_ ? server_->processes() : std::vector<int>(), cell);
  });
}

bool Rig::use(Cell& cell, const std::function<void(const Client&)>& action) {
  stopwatch_ = {};
  try {
    action(client_ ? *client_ : start());
    return true;
  } catch (const Interrupted&) {
    throw;
  } catch (const TimedOut& error) {
    cell.spoil(Status::kTimedOut, error.what());
  } catch (const PortTaken& error) {
    cell.spoil(Status::kContaminated, error.what());
  } catch (const Error& error) {
    cell.spoil(Status::kFailed, redactor_.text(explain(error)));
  }
  if (server_) watch_.name_strangers(cell);
  stop();
  return false;
}

void Rig::stop() {
  log_ = log();
  client_.reset();
  server_.reset();
}

std::string Rig::log() const { return server_ ? redactor_.text(server_->output(kLogBytes)) : log_; }

const Client& Rig::start() {
  const Arm& arm = variant_.arm;
  std::string url = arm.url;
  log_.clear();
  if (url.empty()) {
    if (std::exchange(has_started_, true)) watch_ = Watch();
    const std::string port = std::to_string(claim_port(arm.port));
    Words command = arm.command;
    for (std::string& word : command) word = fill(word, {{"port", port}});
    server_.emplace(command, server_environment());
    player_.meet_new_server();
    url = fmt::format("http://{}:{}", kHost, port);
  }
  Client& client = client_.emplace(url, key_, arm.model_name, [this] { check_time(); });
  for (;; std::this_thread::sleep_for(kPollTime)) {
    check_time();
    try {
      if (client.is_ready()) return client;
    } catch (const platform::NetworkError&) {
      if (!server_ || server_->ending()) throw;
    }
  }
}

void Rig::check_time() const {
  if (trap_.is_raised()) fail<Interrupted>("Interrupted. The cells that were complete are kept.");
  if (stopwatch_.seconds() > study_.timeout) fail<TimedOut>("It had not finished after {} s.", study_.timeout);
}

/// A broken connection says less than the server's own end, which may take a moment to show.
std::string Rig::explain(const Error& error) {
  constexpr double kPatience = 5;
  if (!server_ || dynamic_cast<const Refusal*>(&error) != nullptr) return error.what();
  for (const Stopwatch waited; waited.seconds() < kPatience; std::this_thread::sleep_for(kPollTime)) {
    if (const auto ending = server_->ending()) return fmt::format("The server {}.", *ending);
  }
  return error.what();
}

}  // namespace moraine::bench
