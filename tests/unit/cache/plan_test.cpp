#include "pgbraid/cache/plan.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace pgbraid::cache {
namespace {

Result<Dependencies> dependencies_of(const std::string& plan,
                                     const std::vector<std::string>& read_by_code = {}) {
  const std::string rows[] = {
      R"([20001, "s", "number", "-", "bigint"])", R"([20002, "s", "word", "-", "text"])",
      R"([20003, "s", "key", "-", "uuid"])", R"([20004, "other", "word", "p", "text"])"};
  return find_dependencies(plan, read_by_code, Tables::read(rows, "t").value(),
                           [](std::string_view name) -> std::optional<std::string_view> {
                             if (name == "app.tenant") return " 07";
                             return std::nullopt;
                           });
}

std::string scan_of(std::string_view table, std::string_view filter, std::string_view more = "") {
  return fmt::format(
      R"([{{"Plan": {{"Node Type": "Seq Scan", "Schema": "s", "Relation Name": "{}",)"
      R"( "Alias": "e", "Filter": "{}" {}}}}}])",
      table, filter, more);
}

std::string tenant_of(std::string_view table, std::string_view filter, std::string_view more = "") {
  return dependencies_of(scan_of(table, filter, more)).value().tenant;
}

TEST(Plan, FindsTheOneTenantOfAScan) {
  EXPECT_EQ(tenant_of("number", "(e.t = 5)"), "5");
  EXPECT_EQ(tenant_of("number", "((e.v > 1) AND ('-5'::bigint = e.t))"), "-5");
  EXPECT_EQ(tenant_of("number", "(e.t = (current_setting('App.Tenant'::text))::integer)"), "7");
  EXPECT_EQ(tenant_of("word", "((e.t)::text = 'it''s'::text)"), "it's");
  EXPECT_EQ(
      tenant_of("word", "(e.t = NULLIF(current_setting('app.tenant'::text, true), ''::text))"),
      " 07");
  EXPECT_EQ(tenant_of("key", "(e.t = 'A0EEBC999C0B4EF8BB6D6BB9BD380A11'::uuid)"),
            "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
  for (const auto& [name, use] : {std::pair{"InitPlan 1 (returns $0)", "(e.t = $0)"},
                                  {"InitPlan 1", "(e.t = (InitPlan 1).col1)"}}) {
    EXPECT_EQ(tenant_of("number", use,
                        fmt::format(R"(, "Plans": [{{"Node Type": "Result", "Subplan Name": "{}",)"
                                    R"( "Output": ["9"]}}])",
                                    name)),
              "9");
  }
}

TEST(Plan, DependsOnTheWholeTableWhenInDoubt) {
  for (const char* filter :
       {"((e.t = 5) OR (e.v = 1))", "(NOT (e.t = 5))", "(e.t = e.v)", "(f.t = 5)", "(e.t >= 5)",
        "(e.t = ANY ('{1,2}'::integer[]))", "((e.t = 5) IS NOT TRUE)", "((e.t = 5) = false)",
        "((e.t % 2) = 1)", "((e.t)::numeric = 5.0)", "(e.t = (5 + e.v))", "(e.t = $0)",
        "(e.t = (current_setting('app.other'::text))::integer)", "(e.v = ' AND (e.t = 5)'::text)",
        "(CASE WHEN e.b THEN ((e.v = 1) AND (e.t = 5)) ELSE true END)", "(e.t = f(5))",
        "(e.t = 5"}) {
    const Dependencies found = dependencies_of(scan_of("number", filter)).value();
    EXPECT_EQ(found.scopes, std::vector{all_rows(20001)}) << filter;
  }
  EXPECT_EQ(tenant_of("word", "((e.t)::integer = 5)"), "");
  EXPECT_EQ(tenant_of("word", "(e.t = 'a'::text COLLATE ci)"), "");
  EXPECT_EQ(dependencies_of(scan_of("number", "(e.t = 5)"), {"number"})->whole_table, "s.number");
}

TEST(Plan, RefusesWhatTheFeedDoesNotCover) {
  EXPECT_FALSE(dependencies_of(scan_of("unknown", "true")));
  EXPECT_FALSE(dependencies_of(scan_of("number", "true"), {"word"}));
  EXPECT_FALSE(
      dependencies_of(scan_of("number", "true", R"(, "Plans": [{"Node Type": "Custom Scan"}])")));
  EXPECT_FALSE(dependencies_of(R"([{"Plan": {"Node Type": "Result"}}])"));
  EXPECT_FALSE(dependencies_of("[{"));
}

}  // namespace
}  // namespace pgbraid::cache
