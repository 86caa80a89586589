// What both systems' halves must do alike. The program is also its own child process.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <future>
#include <random>
#include <thread>

#include "base/stopwatch.h"
#include "platform/addresses.h"
#include "platform/background.h"
#include "platform/children.h"
#include "platform/digest.h"
#include "platform/disk_reader.h"
#include "platform/fused.h"
#include "platform/library.h"
#include "platform/memory.h"
#include "platform/pages.h"
#include "platform/process.h"
#include "platform/socket.h"
#include "platform/topology.h"
#include "platform/usage.h"
#include "platform/user_file.h"
#include "support/error_of.h"
#include "support/temp_folder.h"

namespace moraine::platform {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using testing::HasSubstr;

constexpr const char* kOddName = "Zoë 模型 😀";

template <class Condition>
bool comes_true(Condition condition) {
  for (const Stopwatch waiting; !condition(); std::this_thread::sleep_for(5ms)) {
    if (waiting.seconds() > 60) return false;
  }
  return true;
}

int be_child(const std::string& role, std::span<char*> words) {
  if (role == "--echo") fmt::print("{}|{}", fmt::join(words, "|"), environment_variable("ODD"));
  if (role == "--fail") return 3;
  if (role == "--hold") {
    const FileLock lock(words[0], [] {});
    comes_true([&] { return fs::exists(words[1]); });
  }
  return 0;
}

TEST(Children, GetTheirArgumentsAndVariablesUnchanged) {
  const std::vector<std::string> words = {kOddName, "", "*", "a \"b\"", "C:\\a b\\", "\\\\\"", "%PATH% & ^"};
  std::vector<std::string> command = {program_path().string(), "--echo"}, variables = own_environment();
  command.insert(command.end(), words.begin(), words.end());
  variables.push_back(std::string("ODD=") + kOddName);
  ProcessTree child(command, variables);
  ASSERT_TRUE(comes_true([&] { return child.ending().has_value(); }));
  EXPECT_EQ(child.output(kKiB), fmt::format("{}|{}", fmt::join(words, "|"), kOddName));
}

TEST(Children, ReportFailure) {
  EXPECT_EQ(output_of({program_path().string(), "--echo", "a"}, 60s), "a|");
  EXPECT_EQ(output_of({program_path().string(), "--fail"}, 60s), std::nullopt);
  EXPECT_EQ(output_of({"no-such-program-here"}, 60s), std::nullopt);
}

TEST(Children, EndWithTheirTree) {
  const TempFolder folder;
  const fs::path lock = folder / "lock";
  {
    ProcessTree child({program_path().string(), "--hold", lock.string(), (folder / "never").string()},
                      own_environment());
    ASSERT_TRUE(comes_true([&] { return is_locked(lock); }));
    ASSERT_FALSE(child.processes().empty());
    EXPECT_GT(peak_resident_bytes(child.processes().front()), 0U);
  }
  EXPECT_TRUE(comes_true([&] { return !is_locked(lock); }));
}

TEST(Detached, HoldsItsLockUntilItEndsAndAppendsToItsLog) {
  const TempFolder folder;
  const fs::path lock = folder / kOddName, log = folder / "log", done = folder / "done";
  EXPECT_FALSE(is_locked(lock));
  const DetachedProcess holder = start_detached({"--hold", lock.string(), done.string()}, log);
  ASSERT_TRUE(comes_true([&] { return is_locked(lock); }));
  EXPECT_FALSE(holder.has_ended());
  const FileLock next(lock, [&] { write_file(done, ""); });
  EXPECT_TRUE(comes_true([&] { return holder.has_ended(); }));

  for (const char* word : {"a", "b"}) {
    const DetachedProcess writer = start_detached({"--echo", word}, log);
    ASSERT_TRUE(comes_true([&] { return writer.has_ended(); }));
  }
  EXPECT_EQ(read_file(log, kKiB), "a|b|");
}

TEST(Files, KeepTheirNamesAndBytes) {
  const TempFolder folder;
  const std::string content("a\r\nb\n\x1a\0c", 8);
  save_user_file(folder / kOddName / kOddName, "old", Readers::kOwnerOnly);
  save_user_file(folder / kOddName / kOddName, content, Readers::kAsBefore);
  EXPECT_EQ(fs::directory_iterator(folder.path())->path().filename().string(), kOddName);
  EXPECT_EQ(read_file(back_up(folder / kOddName / kOddName), kKiB), content);
  EXPECT_THAT(error_of([&] { InputFile{folder / kOddName}; }), HasSubstr("not a regular file"));
}

TEST(Files, ReachPastFourGibibytes) {
  const TempFolder folder;
  PendingFile file(folder / "sparse");
  file.write(5 * kGiB, std::as_bytes(std::span("x", 1)));
  file.commit();
  const InputFile input(folder / "sparse");
  std::byte last{};
  input.read(5 * kGiB, {&last, 1});
  EXPECT_EQ(last, std::byte{'x'});
  EXPECT_EQ(fs::file_size(folder / "sparse"), 5 * kGiB + 1);
}

TEST(Files, CanBeDeletedWhileTheyAreRead) {
  const TempFolder folder;
  write_file(folder / "model", "x");
  const InputFile file(folder / "model");
  fs::remove(folder / "model");
  std::byte first{};
  file.read(0, {&first, 1});
  EXPECT_EQ(first, std::byte{'x'});
}

TEST(DirectReads, ServeAnyRangeWithoutThePageCache) {
  const TempFolder folder;
  std::string content(kMiB + 777, '\0');
  std::ranges::generate(content, std::minstd_rand(1));
  write_file(folder / "weights", content);
  const InputFile file(folder / "weights");
  const DirectFile direct(file, true);
  if (!kIsWindows && !direct.is_direct()) GTEST_SKIP() << "This file system has no direct reads.";
  for (const bool in_batches : {true, false}) {
    DiskReader reader(in_batches);
    for (const auto& [offset, count] : {std::pair<size_t, size_t>{4095, 2}, {33, kMiB}, {content.size() - 9, 9}}) {
      std::string found(count, '\0');
      const DiskRead read = {&direct, offset, std::as_writable_bytes(std::span(found))};
      reader.read({&read, 1});
      EXPECT_TRUE(found == content.substr(offset, count)) << offset;
    }
  }
  EXPECT_EQ(file.reads(), 0);
  if (!kIsWindows) return;
  const std::shared_ptr<std::byte> memory = allocate_pages(2 * native::kBlock);
  EXPECT_LT(native::read_now({direct.descriptor(), 1, {memory.get(), native::kBlock}}), 0);
  EXPECT_LT(native::read_now({direct.descriptor(), 0, {memory.get() + 1, native::kBlock}}), 0);
  EXPECT_LT(native::read_now({direct.descriptor(), 0, {memory.get(), native::kBlock + 1}}), 0);
}

TEST(Sockets, WakeTheirReaderAndNoticeThatThePeerLeft) {
  const Listener listener("127.0.0.1", 0);
  EXPECT_THAT(error_of([&] { Listener("127.0.0.1", listener.port()); }), HasSubstr("already in use"));
  const auto connect_client = [&] {
    const std::shared_ptr<const addrinfo> address = native::resolve("127.0.0.1", listener.port());
    const auto descriptor = static_cast<int>(socket(AF_INET, SOCK_STREAM, 0));
    EXPECT_EQ(connect(descriptor, address->ai_addr, address->ai_addrlen), 0);
    return Socket(descriptor);
  };
  std::optional<Socket> client = connect_client();
  const std::optional<Socket> served = listener.accept(Clock::now() + 60s);
  if (!served) FAIL() << "No client was accepted.";
  EXPECT_TRUE(served->peer_is_loopback());
  std::array<char, 8> bytes{};
  EXPECT_EQ(served->read(bytes, Clock::now() + 20ms), std::nullopt);
  EXPECT_FALSE(served->write(std::string(64 * kMiB, 'x'), 20ms));
  EXPECT_FALSE(served->peer_has_left());
  client.reset();
  EXPECT_TRUE(comes_true([&] { return served->peer_has_left(); }));

  const Socket silent = connect_client();
  const std::optional<Socket> waiting = listener.accept(Clock::now() + 60s);
  if (!waiting) FAIL() << "No second client was accepted.";
  auto reading = std::async(std::launch::async, [&] { return waiting->read(bytes, Clock::now() + 60s); });
  waiting->stop_reading();
  EXPECT_EQ(reading.get(), 0U);
}

TEST(Machine, HasCoresAndMemory) {
  EXPECT_FALSE(usable_cores().front().processors.empty());
  EXPECT_THAT(available_ram(), testing::AllOf(testing::Gt(0U), testing::Le(installed_ram())));
  EXPECT_THAT(error_of([] { allocate_pages(size_t{1} << 60); }), HasSubstr("Cannot allocate"));
}

TEST(Digests, AreThoseOfTheStandard) {
  const auto abc = std::as_bytes(std::span("abc", 3));
  EXPECT_EQ(fmt::format("{:02x}", fmt::join(sha256(abc), "")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  Digest sha1(Digest::Kind::kSha1);
  sha1.add(abc.first(1));
  sha1.add(abc.subspan(1));
  EXPECT_EQ(fmt::format("{:02x}", fmt::join(sha1.finish(), "")), "a9993e364706816aba3e25717850c26c9cd0d89d");
}

TEST(FusedMultiplyAdd, RoundsOnceWithoutTheInstruction) {
  if (!__builtin_cpu_supports("fma")) GTEST_SKIP() << "This processor has no such instruction to compare with.";
  float (*const volatile by_library)(float, float, float) = fmaf;
  for (const auto fused : {by_library, fma_in_doubles}) {
    // In a double, this sum rounds to the midpoint between two floats.
    const float above = 1 + 0x1p-12F;
    for (const float tiny : {0x1p-80F, -0x1p-80F})
      EXPECT_EQ(fused(above, above, tiny), fma_by_instruction(above, above, tiny));
    std::mt19937 random(1);
    for (int trial = 0; trial < 100'000; ++trial) {
      const auto next = [&] { return std::bit_cast<float>(static_cast<uint32_t>(random())); };
      const float a = next(), b = next(), c = trial % 2 == 0 ? next() : -a * b;
      const float expected = fma_by_instruction(a, b, c);
      if (std::isnan(expected)) continue;
      ASSERT_EQ(std::bit_cast<uint32_t>(fused(a, b, c)), std::bit_cast<uint32_t>(expected));
    }
  }
}

}  // namespace
}  // namespace moraine::platform

int main(int argc, char** argv) {
  moraine::platform::prepare_process();
  testing::InitGoogleTest(&argc, argv);
  return argc > 1 ? moraine::platform::be_child(argv[1], {argv + 2, argv + argc}) : RUN_ALL_TESTS();
}
