#include "gguf/header.h"

#include <gmock/gmock.h>

#include "base/units.h"
#include "gguf/raw_file.h"
#include "support/error_of.h"

namespace moraine::gguf {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr uint64_t kHuge = UINT64_MAX;
constexpr uint32_t kF32 = 0, kQ8 = 8;
constexpr uint32_t kString = 8, kArray = 9, kU64 = 10;

std::string refusal(const RawFile& file) {
  return error_of([&] { file.parse(); });
}

RawFile one_tensor(const std::vector<uint64_t>& dims, uint32_t type, uint64_t offset = 0) {
  return RawFile(1, 0).tensor("w", dims, type, offset).data(1024);
}

TEST(Header, ReadsVersions2And3) {
  for (const uint32_t version : {2, 3}) {
    const Header header = RawFile(1, 1, version).key("k", 7).tensor("w", {64, 3}, kQ8, 32).data(32 + 204).parse();
    EXPECT_EQ(header.metadata.get<int>("k"), 7);
    ASSERT_EQ(header.tensors.size(), 1U);
    EXPECT_EQ(header.tensors[0].bytes(), 204U);
    EXPECT_EQ(header.tensors[0].offset, 96U + 32);
  }
}

TEST(Header, TellsTheTwoMeaningsOfType43ApartByTheirSize) {
  const auto last = [](uint32_t id, size_t bytes) { return RawFile(1, 0).tensor("w", {256, 10}, id, 0).data(bytes); };
  const auto first = [](uint64_t room) {
    return RawFile(2, 0).tensor("w", {256, 10}, 43, 0).tensor("x", {8}, kF32, room).data(room + 32);
  };
  const auto type_of = [](const RawFile& file) { return file.parse().tensors[0].type; };
  EXPECT_EQ(type_of(last(43, 2560)), quant::Type::F8_E4M3);
  EXPECT_EQ(type_of(first(2560)), quant::Type::F8_E4M3);
  EXPECT_EQ(type_of(last(43, 2640)), quant::Type::MXFP8);
  EXPECT_EQ(type_of(last(43, 2656)), quant::Type::MXFP8);
  EXPECT_EQ(type_of(first(2656)), quant::Type::MXFP8);
  EXPECT_EQ(type_of(last(67, 2640)), quant::Type::MXFP8);
  EXPECT_THAT(refusal(last(43, 2500)), HasSubstr("shorter than its header says"));
  EXPECT_THAT(refusal(last(43, 2600)), HasSubstr("shorter than its header says"));
  EXPECT_THAT(refusal(last(43, 4000)), HasSubstr("neither F8_E4M3 nor MXFP8"));
}

TEST(Header, ExplainsOtherVersions) {
  EXPECT_THAT(refusal(RawFile(0, 0, 1)), HasSubstr("version 1"));
  EXPECT_THAT(refusal(RawFile(0, 0, 4)), HasSubstr("version 4"));
  EXPECT_THAT(refusal(RawFile(0, 0, 3 << 24)), HasSubstr("big-endian"));
}

TEST(Header, HonoursTheAlignment) {
  const auto aligned = [](uint32_t alignment, uint64_t offset) {
    return RawFile(1, 1).key("general.alignment", alignment).tensor("w", {4}, kF32, offset).data(512, 256);
  };
  EXPECT_EQ(aligned(256, 256).parse().tensors[0].offset, 512U);
  EXPECT_THAT(refusal(aligned(256, 32)), HasSubstr("tensor w is misaligned"));
  EXPECT_THAT(refusal(aligned(0, 0)), HasSubstr("general.alignment is 0"));
  EXPECT_THAT(refusal(aligned(48, 0)), HasSubstr("general.alignment is 48"));
}

TEST(Header, RefusesHugeCountsInAHugeFileWithoutReadingOn) {
  for (const uint64_t count : {uint64_t{1} << 31, uint64_t{1} << 61, kHuge}) {
    for (const RawFile& file :
         {RawFile(count, 0), RawFile(0, count), RawFile(0, 1).u64(count),
          RawFile(0, 1).text("k").u32(kString).u64(count), RawFile(0, 1).text("k").u32(kArray).u32(kString).u64(count),
          RawFile(0, 1).text("k").u32(kArray).u32(kU64).u64(count)}) {
      uint64_t bytes_read = 0;
      const auto read = [&](uint64_t offset, std::span<std::byte> to) {
        for (std::byte& byte : to) byte = offset < file.bytes.size() ? std::byte(file.bytes[offset++]) : std::byte{0};
        bytes_read += to.size();
      };
      EXPECT_THAT(error_of([&] { parse_header({"big.gguf", 500 * kGiB, read}); }),
                  AllOf(HasSubstr("big.gguf"), HasSubstr(std::to_string(count)), HasSubstr("limit")));
      EXPECT_LT(bytes_read, kMiB);
    }
  }
}

TEST(Header, RefusesCountsThatExceedTheFile) {
  EXPECT_THAT(refusal(RawFile(1000, 0).data(64)), HasSubstr("ends inside its header"));
  EXPECT_THAT(refusal(RawFile(0, 1).text("k").u32(kString).u64(kMiB).data(64)), HasSubstr("ends inside its header"));
}

TEST(Header, RefusesImpossibleTensors) {
  EXPECT_THAT(refusal(one_tensor({}, kF32)), HasSubstr("0 dimensions"));
  EXPECT_THAT(refusal(one_tensor({1, 1, 1, 1, 1}, kF32)), HasSubstr("5 dimensions"));
  EXPECT_THAT(refusal(one_tensor({4, 0}, kF32)), HasSubstr("impossible dimension 0"));
  EXPECT_THAT(refusal(one_tensor({kHuge}, kF32)), HasSubstr("impossible dimension"));
  EXPECT_THAT(refusal(one_tensor({1 << 16, 1 << 16, 1 << 16, 1 << 16}, kF32)), HasSubstr("impossible dimension"));
  EXPECT_THAT(refusal(one_tensor({48}, kQ8)), HasSubstr("not whole Q8_0 blocks"));
  EXPECT_THAT(refusal(one_tensor({8}, kF32, kHuge - 31)), HasSubstr("impossible offset"));
  EXPECT_THAT(refusal(one_tensor({8}, kF32, 1024)), HasSubstr("32 B shorter than its header says"));
  EXPECT_THAT(refusal(RawFile(2, 0).tensor("a", {9}, kF32, 0).tensor("b", {8}, kF32, 32).data(64)),
              HasSubstr("tensor b overlaps"));
}

TEST(Header, NamesAnUnsupportedTypeAndTheSupportedOnes) {
  EXPECT_THAT(refusal(one_tensor({64}, 35)), AllOf(HasSubstr("tensor w"), HasSubstr("TQ2_0"), HasSubstr("Q4_K, Q5_K")));
  EXPECT_THAT(refusal(one_tensor({64}, 150)), AllOf(HasSubstr("number 150"), HasSubstr("IQ2_XS")));
  for (const uint32_t id : {144, 149}) EXPECT_THAT(refusal(one_tensor({64}, id)), HasSubstr("private type"));
}

TEST(Header, TellsAForksTwoBitBlocksByTheirSize) {
  const auto file = [](uint64_t next) {
    return RawFile(2, 0).tensor("a", {128, 32}, 42, 0).tensor("b", {8}, kF32, next).data(next + 32);
  };
  EXPECT_EQ(file(1152).parse().tensors.size(), 2);
  EXPECT_THAT(refusal(file(1088)), HasSubstr("tensor a is in the PrismML fork's Q2_0"));
  EXPECT_THAT(refusal(file(1056)), HasSubstr("tensor b overlaps"));
}

TEST(Header, RefusesMalformedMetadata) {
  EXPECT_THAT(refusal(RawFile(0, 2).key("k", 1).key("k", 2)), HasSubstr("\"k\" occurs twice"));
  EXPECT_THAT(refusal(RawFile(0, 1).text("k").u32(13).data(64)), HasSubstr("unknown type 13"));
  EXPECT_THAT(refusal(RawFile(0, 1).text("k").u32(kArray).u32(kArray).data(64)), HasSubstr("nested arrays"));
  EXPECT_THAT(refusal(RawFile(0, 2).key("split.count", 2).key("split.no", 2)), HasSubstr("shard number"));
}

TEST(Header, TakesAMergedFileForAWholeOne) {
  EXPECT_EQ(RawFile(0, 2).key("split.count", 0).key("split.no", 0).parse().shard_count, 1);
}

}  // namespace
}  // namespace moraine::gguf
