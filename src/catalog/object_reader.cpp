#include "object_reader.h"

#include <absl/hash/hash.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <tuple>

#include "pgbraid/base/text.h"
#include "sources.h"

namespace pgbraid::catalog {
namespace {

std::vector<std::string> split_words(const std::string& text) {
  return absl::StrSplit(text, ' ', absl::SkipEmpty());
}

sql::RoutineLanguage language_of(const Definition& function) {
  if (function.is("sql")) return sql::RoutineLanguage::kSql;
  return function.is("plpgsql") ? sql::RoutineLanguage::kPlpgsql : sql::RoutineLanguage::kOther;
}

}  // namespace

std::uint64_t Object::identity() const {
  std::uint64_t hash = absl::HashOf(oid, owner, target, xmin, definition->digest);
  for (const Reference& reference : references)
    hash = absl::HashOf(hash, reference.kind, reference.oid);
  return hash;
}

std::optional<Object> ObjectReader::read(const Row& row) {
  static const std::string kNull;
  const auto cell = [&row](Column column) -> const std::string& {
    const auto& value = row[static_cast<std::size_t>(column)];
    return value ? *value : kNull;
  };
  bool well_formed = true;
  const auto oid_in = [&well_formed](std::string_view text) {
    const auto oid = text.empty() ? 0 : parse_integer<Oid>(text);
    well_formed = well_formed && oid;
    return oid.value_or(0);
  };
  Object object{oid_in(cell(Column::kOid)), oid_in(cell(Column::kOwner)),
                oid_in(cell(Column::kTarget)), oid_in(cell(Column::kXmin))};

  std::vector<Reference>& references = object.references;
  StoredExpression expression = read_stored_expression(cell(Column::kTree), references);
  std::vector<Reference> arguments;
  for (const std::string& word : split_words(cell(Column::kReferences))) {
    const Reference reference{static_cast<Reference::Kind>(word[0]), oid_in(word.substr(1))};
    (reference.kind == Reference::Kind::kArgumentType ? arguments : references)
        .push_back(reference);
  }
  std::ranges::sort(references);
  references.erase(std::ranges::unique(references).begin(), references.end());
  references.insert(references.end(), arguments.begin(), arguments.end());
  references.shrink_to_fit();
  if (!well_formed) return std::nullopt;

  Digest key = cell(Column::kTree).empty() ? Digest{} : expression.digest();
  for (const Column column : {Column::kName, Column::kTags, Column::kBody, Column::kWords})
    key = chain(key, cell(column));
  auto& shared = definitions_[key];
  if (!shared) {
    Definition definition{cell(Column::kName),
                          cell(Column::kTags),
                          std::move(expression),
                          nullptr,
                          split_words(cell(Column::kWords)),
                          key};
    if (const std::string& body = cell(Column::kBody); !body.empty()) {
      definition.routine =
          std::make_shared<const sql::Routine>(sql::read_routine(body, language_of(definition)));
    }
    shared = std::make_shared<const Definition>(std::move(definition));
  }
  object.definition = shared;
  return object;
}

void ObjectReader::sweep() {
  absl::erase_if(definitions_, [](const auto& entry) { return entry.second.use_count() == 1; });
}

}  // namespace pgbraid::catalog
