#include <fmt/format.h>

#include <charconv>

#include "pgbraid/session/messages.h"

namespace pgbraid::session {
namespace {

enum TypeOid : std::uint16_t {
  kUndeclared = 0,
  kNameType = 19,
  kInt8 = 20,
  kInt2 = 21,
  kInt4 = 23,
  kText = 25,
  kUnknownType = 705,
  kVarchar = 1043,
  kUuid = 2950,
};

// The format of the nth value, given a Bind's list of formats.
bool is_binary(std::string_view formats, std::size_t index) {
  const std::size_t at = formats.size() == 2 ? 1 : 2 * index + 1;
  return at < formats.size() && formats[at] == 1;
}

std::string_view take_formats(wire::Reader& reader) {
  return reader.bytes(reader.uint16() * std::size_t{2});
}

}  // namespace

Arguments::Known Arguments::resolve(const sql::Operand& operand) {
  if (operand.kind != sql::Operand::Kind::kParameter) return {operand.kind, operand.text};
  wire::Reader reader(bound_);
  const std::string_view formats = take_formats(reader);
  if (operand.parameter < 1 || operand.parameter > reader.uint16()) return {};
  const auto index = static_cast<std::size_t>(operand.parameter - 1);
  for (std::size_t i = 0; i < index; ++i) reader.value();
  const wire::Value value = reader.value();
  if (!reader.ok()) return {};
  if (!value) return {sql::Operand::Kind::kDefault};
  const bool declared = types_.size() >= 4 * (index + 1);
  const auto type = declared ? static_cast<std::uint32_t>(wire::read_int32(&types_[4 * index])) : 0;
  return as_text(*value, is_binary(formats, index), type);
}

Arguments::Known Arguments::as_text(std::string_view value, bool binary, std::uint32_t type) {
  const auto printed = [this](const char* end) {
    return Known{sql::Operand::Kind::kLiteral,
                 {scratch_.data(), static_cast<std::size_t>(end - scratch_.data())}};
  };
  switch (type) {
    case kUndeclared:
    case kNameType:
    case kText:
    case kUnknownType:
    case kVarchar:
      if (value.find('\0') != std::string_view::npos) return {};
      return {sql::Operand::Kind::kLiteral, value};
    case kInt2:
    case kInt4:
    case kInt8: {
      std::int64_t number = 0;
      if (!binary) {
        const auto parsed = std::from_chars(value.data(), value.data() + value.size(), number);
        if (parsed.ec != std::errc{} || parsed.ptr != value.data() + value.size()) return {};
      } else if (value.empty() || value.size() > 8) {
        return {};
      } else {
        std::uint64_t bits = value[0] < 0 ? UINT64_MAX : 0;
        for (const char byte : value) bits = bits << 8 | static_cast<unsigned char>(byte);
        number = static_cast<std::int64_t>(bits);
      }
      return printed(fmt::format_to(scratch_.data(), "{}", number));
    }
    case kUuid: {
      if (!binary) {
        const bool canonical =
            value.size() == 36 && value[8] == '-' && value[23] == '-' &&
            value.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
        return canonical ? Known{sql::Operand::Kind::kLiteral, value} : Known{};
      }
      if (value.size() != 16) return {};
      char* end = scratch_.data();
      for (std::size_t i = 0; i < value.size(); ++i) {
        if (i == 4 || i == 6 || i == 8 || i == 10) *end++ = '-';
        end = fmt::format_to(end, "{:02x}", static_cast<unsigned char>(value[i]));
      }
      return printed(end);
    }
    default:
      return {};
  }
}

bool Arguments::has_exactly(int count) const {
  if (bound_.empty()) return count == 0;  // A simple query.
  wire::Reader reader(bound_);
  const std::size_t formats = take_formats(reader).size() / 2;
  if (reader.uint16() != count || (formats > 1 && formats != static_cast<std::size_t>(count))) {
    return false;
  }
  for (int i = 0; i < count; ++i) reader.value();
  const std::size_t result_formats = take_formats(reader).size() / 2;
  return reader.finished() && result_formats <= 1;
}

std::vector<std::string_view> Arguments::values() const {
  std::vector<std::string_view> all;
  wire::Reader reader(bound_);
  take_formats(reader);
  for (int left = reader.uint16(); left > 0 && reader.ok(); --left) {
    if (const wire::Value value = reader.value()) all.push_back(*value);
  }
  return all;
}

bool Arguments::has_untyped_binary() const {
  wire::Reader reader(bound_);
  const std::string_view formats = take_formats(reader);
  const std::size_t count = formats.empty() ? 0 : reader.uint16();
  wire::Reader types(types_);
  for (std::size_t index = 0; index < count; ++index) {
    const std::int32_t type = types.int32();
    if ((type == kUndeclared || type == kUnknownType) && is_binary(formats, index)) return true;
  }
  return false;
}

std::string_view Arguments::result_formats() const {
  wire::Reader reader(bound_);
  take_formats(reader);
  for (int left = reader.uint16(); left > 0 && reader.ok(); --left) reader.value();
  return take_formats(reader);
}

bool Arguments::binary_results() const { return is_binary(result_formats(), 0); }

}  // namespace pgbraid::session
