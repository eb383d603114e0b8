#include <sstream>

#include "pgbraid/routing/plan.h"
#include "unit/config/loading.h"

namespace pgbraid::routing {
namespace {

Result<std::string> plan_for_list(const std::string& list, std::ostream& remarks) {
  const auto over = [](const std::string& shards) {
    return config::loaded("[databases]\ns0 =\ns1 =\napp = tenant_from=user shards=" + shards);
  };
  std::istringstream in(list);
  return plan(over("s0"), over("s1"), in, remarks);
}

TEST(PlanList, ReadsWhatSpreadsheetsAndPsqlSave) {
  std::ostringstream remarks;
  const std::string expected = plan_for_list("acme,3400\nbolt,56.5", remarks).value();
  config::expect_holds(expected, "2, size 3456.5");
  for (const char* list :
       {"\"acme\",\"3400\"\n\"bolt\",\"56.5\"", "acme,3400,,\n,,\nbolt,56.5,,\n,",
        ",acme,3400\n,bolt,56.5", "acme,\"3,400\"\nbolt,56.5", "sep=;\nacme;3.400\nbolt;56,5",
        "acme\t3\u00A0400\nbolt\t56,5", "acme;3'400\nbolt;56.5", "acme,3.4E+03\nbolt,56.50",
        " id | n\n----+---\n acme | 3400\n bolt | 56.5\n(2 rows)"}) {
    EXPECT_EQ(plan_for_list(list, remarks).value_or("refused"), expected) << list;
  }
  EXPECT_EQ(remarks.str(), "");

  EXPECT_EQ(plan_for_list("Sizes,\ntenant,MB\nacme,3400\nbolt,56.5\nTotal,3456.5", remarks).value(),
            expected);
  for (const char* row : {":1: \"Sizes\"", ":2: \"tenant\"", ":5: \"Total\""})
    config::expect_holds(remarks.str(), row);
  config::expect_holds(plan_for_list("Acme, Inc.;7", remarks).value(), "move\t\"Acme, Inc.\"");
}

TEST(PlanList, RefusesWhatCouldBeMisread) {
  const config::TextPair cases[] = {{"acme;3.400\nbolt;56", "list:1: \"3.400\" may have thousands"},
                                    {"acme\t3,400", "may have thousands"},
                                    {"acme,3,400", "only a key and a size"},
                                    {"acme;1.5\nbolt;2,5", "list:2: expected a size"},
                                    {"acme,1\nbolt,-1", "list:2: expected a size"},
                                    {"acme\nbolt,1", "every line"},
                                    {"acme,N/A\nbolt,1", "list:1: expected a size"},
                                    {"acme,1\n,2", "the key is empty"},
                                    {"\"acme\"x,1", "closing quote"},
                                    {",\n;", "empty"}};
  std::ostringstream remarks;
  for (const auto& [list, error] : cases)
    config::expect_refusal(plan_for_list(list, remarks), error);
}

}  // namespace
}  // namespace pgbraid::routing
