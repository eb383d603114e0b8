#include "pgbraid/admin/table.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "pgbraid/admin/text.h"
#include "pgbraid/wire/reader.h"
#include "pgbraid/wire/writer.h"

namespace pgbraid::admin {
namespace {

bool is_binary(const Formats& formats, std::size_t column) {
  return !formats.empty() && formats[formats.size() == 1 ? 0 : column];
}

std::string_view digits_of(const fmt::format_int& number) { return {number.data(), number.size()}; }

std::int16_t size_of(Type type) {
  if (type == Type::kInt4) return 4;
  return type == Type::kInt8 ? 8 : -1;
}

// Digits in base 10,000, most significant first, after their count, the first one's power, the sign
// and the scale.
void write_numeric(wire::Writer& message, std::uint64_t value) {
  std::vector<std::size_t> digits;
  for (; value > 0; value /= 10000) digits.insert(digits.begin(), value % 10000);
  const std::size_t power = digits.empty() ? 0 : digits.size() - 1;
  while (!digits.empty() && digits.back() == 0) digits.pop_back();
  message.int32(static_cast<std::int32_t>(8 + 2 * digits.size()));
  message.int16(digits.size()).int16(power).int16(0).int16(0);
  for (const std::size_t digit : digits) message.int16(digit);
}

void write_binary(wire::Writer& message, Type type, const std::string& text) {
  if (type == Type::kInt4) {
    message.int32(4).int32(std::stoi(text));
  } else if (type == Type::kInt8) {
    const std::int64_t value = std::stoll(text);
    message.int32(8).int32(static_cast<std::int32_t>(value >> 32));
    message.int32(static_cast<std::int32_t>(value));
  } else if (type == Type::kNumeric) {
    write_numeric(message, std::stoull(text));
  } else {
    message.value(text);
  }
}

}  // namespace

Table& Table::add(std::string_view name, Type type, wire::Value value) {
  if (row_starts_.empty()) {
    columns_.push_back({std::string(name), type});
    return *this;
  }
  const std::uint32_t length = htonl(value ? static_cast<std::uint32_t>(value->size()) : -1U);
  cells_.append({reinterpret_cast<const char*>(&length), sizeof length});
  cells_.append(value.value_or(""));
  return *this;
}

Table& Table::text(std::string_view name, std::string_view value) {
  const bool plain =
      std::all_of(value.begin(), value.end(), [](char c) { return is_printable_ascii(c); });
  return plain ? add(name, Type::kText, value) : add(name, Type::kText, printable(value));
}

Table& Table::text_or_null(std::string_view name, std::string_view value) {
  return value.empty() ? null(name, Type::kText) : text(name, value);
}

Table& Table::int4(std::string_view name, std::int64_t value) {
  using Limits = std::numeric_limits<std::int32_t>;
  return add(
      name, Type::kInt4,
      digits_of(fmt::format_int(std::clamp<std::int64_t>(value, Limits::min(), Limits::max()))));
}

Table& Table::int8(std::string_view name, std::int64_t value) {
  return add(name, Type::kInt8, digits_of(fmt::format_int(value)));
}

Table& Table::numeric(std::string_view name, std::uint64_t value) {
  return add(name, Type::kNumeric, digits_of(fmt::format_int(value)));
}

Table& Table::null(std::string_view name, Type type) { return add(name, type, std::nullopt); }

void write_heading(Buffer& out, const std::vector<Column>& columns, const Formats& formats) {
  wire::Writer message(out, wire::back::kRowDescription);
  message.int16(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    message.string(columns[i].name).int32(0).int16(0);  // No table, and no column of one.
    message.int32(static_cast<std::int32_t>(columns[i].type));
    message.int16(static_cast<std::uint16_t>(size_of(columns[i].type)));
    message.int32(-1).int16(is_binary(formats, i) ? 1 : 0);
  }
}

void Table::write_row(Buffer& out, std::size_t row, const Formats& formats) const {
  const std::size_t end = row + 1 < rows() ? row_starts_[row + 1] : cells_.size();
  const std::string_view cells = cells_.view().substr(0, end).substr(row_starts_[row]);
  wire::Writer message(out, wire::back::kDataRow);
  message.int16(columns_.size());
  if (std::find(formats.begin(), formats.end(), true) == formats.end()) {
    message.bytes(cells);
    return;
  }
  wire::Reader reader(cells);
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const wire::Value cell = reader.value();
    if (cell && is_binary(formats, i)) {
      write_binary(message, columns_[i].type, std::string(*cell));
    } else {
      message.value(cell);
    }
  }
}

}  // namespace pgbraid::admin
