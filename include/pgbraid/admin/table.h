#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pgbraid/base/buffer.h"
#include "pgbraid/wire/messages.h"

namespace pgbraid::admin {

// The values are PostgreSQL's type OIDs.
enum class Type : std::uint16_t {
  kBytea = 17,
  kInt8 = 20,
  kInt4 = 23,
  kText = 25,
  kNumeric = 1700
};

struct Column {
  std::string name;
  Type type;
};

// As in Bind: none for all text, one for all columns, or one for each. True is binary.
using Formats = std::vector<bool>;

// The result set of a console command.
class Table {
 public:
  // Adds a row for each item. `describe` gives an item's cells, each with its column's name, so a
  // column is declared in one place; the first call sees a blank item and yields the heading.
  template <typename Items, typename Describe>
  void list(const Items& items, Describe describe) {
    if (columns_.empty()) describe(typename Items::value_type{});
    for (const auto& item : items) {
      row_starts_.push_back(cells_.size());
      describe(item);
    }
  }

  Table& text(std::string_view name, std::string_view value);
  Table& text_or_null(std::string_view name, std::string_view value);
  Table& int4(std::string_view name, std::int64_t value);  // Saturates.
  Table& int8(std::string_view name, std::int64_t value);
  Table& numeric(std::string_view name, std::uint64_t value);
  Table& null(std::string_view name, Type type);

  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] std::size_t rows() const { return row_starts_.size(); }
  void write_row(Buffer& out, std::size_t row, const Formats& formats) const;

 private:
  Table& add(std::string_view name, Type type, wire::Value value);

  std::vector<Column> columns_;
  Buffer cells_;  // In text format, each as a DataRow holds it.
  std::vector<std::size_t> row_starts_;
};

void write_heading(Buffer& out, const std::vector<Column>& columns, const Formats& formats);

}  // namespace pgbraid::admin
