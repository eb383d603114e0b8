#include "pgbraid/wire/messages.h"

#include <gtest/gtest.h>

#include <array>

#include "pgbraid/wire/reader.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::wire {
namespace {

using namespace std::string_view_literals;

TEST(Messages, AreWrittenAsTheProtocolSays) {
  static constexpr std::array<Value, 2> kValues{"7", std::nullopt};
  const std::pair<void (*)(Buffer&), std::string_view> cases[] = {
      {[](Buffer& b) { write_ready(b, Status::kFailed); }, "Z\0\0\0\5E"sv},
      {[](Buffer& b) { write_empty(b, front::kSync); }, "S\0\0\0\4"sv},
      {[](Buffer& b) { write_command_complete(b, "SET"); }, "C\0\0\0\10SET\0"sv},
      {[](Buffer& b) { write_parameter_status(b, "a", "b"); }, "S\0\0\0\10a\0b\0"sv},
      {[](Buffer& b) { write_query(b, "x"); }, "Q\0\0\0\6x\0"sv},
      {[](Buffer& b) { write_parse(b, "s", "x", "\0\0\0\27"sv); },
       "P\0\0\0\16s\0x\0\0\1\0\0\0\27"sv},
      {[](Buffer& b) { write_bind(b, "", "s", kValues); },
       "B\0\0\0\26\0s\0\0\0\0\2\0\0\0\0017\377\377\377\377\0\0"sv},
      {[](Buffer& b) { write_describe(b, ObjectKind::kPortal, "p"); }, "D\0\0\0\7Pp\0"sv},
      {[](Buffer& b) { write_execute(b, ""); }, "E\0\0\0\11\0\0\0\0\0"sv},
      {[](Buffer& b) { write_close(b, ObjectKind::kStatement, "s"); }, "C\0\0\0\7Ss\0"sv},
      {[](Buffer& b) { Writer(b, 'd').byte('x').followed_by(256); }, "d\0\0\1\5x"sv},
      {[](Buffer& b) { Writer(b).int16(258).int32(-2); }, "\0\0\0\12\1\2\377\377\377\376"sv},
  };
  for (const auto& [write, expected] : cases) {
    Buffer out;
    out.append("spent|kept");
    out.consume(6);
    write(out);
    EXPECT_EQ(out.view(), "kept" + std::string(expected));
  }
}

TEST(Messages, AnErrorReadsBackAndItsTextCannotAddFields) {
  Buffer out;
  write_error(out, Severity::kFatal, {"28P01", std::string("no\0C00000"sv), "try", "here"});
  const Frame frame = peek_frame(out.view());
  const Error error = read_error(frame.body());
  EXPECT_EQ(frame.type, back::kErrorResponse);
  EXPECT_EQ(error.code + error.message + error.hint + error.routine, "28P01notryhere");
  EXPECT_TRUE(is_fatal(frame.body()));

  out.clear();
  write_error(out, Severity::kWarning, {"01000", "careful"});
  EXPECT_EQ(peek_frame(out.view()).type, back::kNoticeResponse);
  EXPECT_FALSE(is_fatal(peek_frame(out.view()).body()));
  EXPECT_EQ(read_error("Mno terminator").message, "");
}

TEST(Messages, ADataRowMustBeWhole) {
  constexpr auto kBody = "\0\3\0\0\0\2hi\377\377\377\377\0\0\0\0"sv;
  EXPECT_EQ(read_data_row(kBody), (Row{"hi", std::nullopt, ""}));
  for (std::size_t size = 0; size < kBody.size(); ++size) {
    EXPECT_FALSE(read_data_row(kBody.substr(0, size))) << size;
  }
  EXPECT_FALSE(read_data_row(std::string(kBody) + "x"));
  EXPECT_FALSE(read_data_row("\0\1\377\377\377\376"sv));
}

TEST(Frame, IsFoundWhereverTheStreamIsCut) {
  Buffer out;
  write_query(out, std::string(600, 'q'));  // Longer than the writer's first block.
  write_empty(out, front::kSync);
  constexpr std::size_t kSize = 606;
  for (std::size_t cut = 0; cut <= out.size(); ++cut) {
    const Frame frame = peek_frame(out.view().substr(0, cut));
    if (cut < kHeaderSize) {
      ASSERT_EQ(frame.state, Frame::State::kNoHeader);
      continue;
    }
    ASSERT_EQ(frame.state, cut < kSize ? Frame::State::kPartial : Frame::State::kWhole);
    ASSERT_EQ(frame.size, kSize);
    ASSERT_EQ(frame.bytes, out.view().substr(0, std::min(cut, kSize)));
  }
}

TEST(Frame, RefusesImpossibleLengths) {
  for (const auto header : {"Q\0\0\0\0"sv, "Q\0\0\0\3"sv, "Q\200\0\0\0"sv, "Q\377\377\377\377"sv}) {
    EXPECT_EQ(peek_frame(header).state, Frame::State::kBadLength);
  }
  EXPECT_EQ(peek_frame("Q\177\377\377\377"sv).size, std::size_t{1} << 31);
}

TEST(Reader, FailsForGoodWhereverTheBodyIsCut) {
  constexpr auto kBody = "x\377\376\200\0\0\0ab\0\0\0\0\1v"sv;
  for (std::size_t cut = 0; cut <= kBody.size(); ++cut) {
    Reader reader(kBody.substr(0, cut));
    const bool right = reader.byte() == 'x' && reader.uint16() == 0xfffe &&
                       reader.int32() == INT32_MIN && reader.string() == "ab" &&
                       reader.value() == "v";
    EXPECT_EQ(right, cut == kBody.size()) << cut;
    EXPECT_EQ(reader.bytes(0), "");
    EXPECT_EQ(reader.finished(), right) << cut;
  }
}

}  // namespace
}  // namespace pgbraid::wire
