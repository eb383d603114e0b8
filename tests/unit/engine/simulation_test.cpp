// Random clients and mishaps. PGBRAID_SIM_RUNS sets how many; PGBRAID_SIM_SEED the first.
#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "world.h"

namespace pgbraid::engine::test {
namespace {

constexpr std::uint64_t kUsualRuns = 100;

using Grammar = std::map<std::string, std::vector<std::string>, std::less<>>;

// In these patterns, each <name> stands for one of that name's choices, # for the client's digit
// and % for a fresh number. A choice that is listed twice is twice as likely.
const Grammar kGrammar{
    {"request",
     {"Q <read>",
      "Q <read>",
      "Q <migrated>",
      "Q <write>",
      "P - <write>|B - -|E -|S",
      "Q BEGIN|wait|Q SET LOCAL app.a TO '<value>'|wait|Q <read>|wait|<request>|wait|Q COMMIT",
      "Q <any>",
      "Q <any>",
      "Q <any>",
      "Q <any>; <any>",
      "Q BEGIN",
      "Q COMMIT",
      "Q COMMIT",
      "Q ROLLBACK",
      "Q <any>; <any>; <any>",
      "<run>|S",
      "<run>|S",
      "P - <read>|B - -|D P -|E -|S",
      "P u <plain>|S",
      "B - u|E -|S",
      "P <s> <body>|S",
      "P <s> <read>|S",
      "B - <s>|E -|S",
      "B - <s>|E -|S",
      "<message>|S",
      "<message>|<message>|<message>|S",
      "<run>|<run>|S",
      "<run>|H|wait|<message>|S",
      "Q COPY t FROM STDIN|<pause><data>",
      "P - COPY t FROM STDIN|B - -|E -|S|<pause><data>|S|C S -|S",
      "<odd>",
      "<message>|Q <any>|S",
      "Q BEGIN; <any>",
      "<step>|<step>|S",
      "<step>|<step>|<step>|S",
      "<execute>",
      "<execute>"}},
    // The pooler parses a statement ahead of the whole query that executes it, so EXECUTE leads.
    {"execute",
     {"Q EXECUTE <s>", "Q EXECUTE <s>; <any>", "Q BEGIN; EXECUTE e",
      "P - EXECUTE e|B - -|E -|S|C S -|S", "<message>|Q EXECUTE <s>|S"}},
    {"step",
     {"P - <read>|B - -|D P -|E -", "P - <read>|B - -|E -", "B - <s>|E -",
      "P - SELECT #% /0 FROM t|B - -|E -"}},
    {"odd",
     {"S", "H|S", "F", "Q ", "Q DISCARD ALL", "P - DISCARD ALL|B - -|E -|S",
      "P - DISCARD ALL|B - -|E -|<run>|S", "d #|c|S"}},
    {"message",
     {"<run>", "P <s> <body>", "P u <plain>", "B - u|E -", "C S u", "P - <any>", "B - <s>|E -",
      "B - -|E -", "D S <s>", "D S -", "C S <s>", "C S -", "B p <s>|E p 1|E p", "C P p", "D P p",
      "H"}},
    {"run", {"P - <any>|B - -|E -", "P - <any>|B - -|D P -|E -"}},
    {"data", {"d #%|c", "d #%|d #%|c", "d bad|d #%|c", "d #%|f", "c"}},
    {"migrated", {"SELECT #% ,abs() FROM t", "SELECT #0 ,abs() FROM t", "CREATE FUNCTION abs()"}},
    {"pause", {"", "wait|"}},
    {"any", {"<plain>", "<plain>", "<plain>", "<named>"}},
    {"plain",
     {"<read>", "<read>", "<write>", "<set>", "<set>", "<control>", "<failing>", "<other>"}},
    {"read",
     {"SELECT #% FROM t", "SELECT #0 FROM t", "SELECT #0 FROM t WHERE id = %",
      "SELECT #% FROM scoped", "SELECT #0 ,abs() FROM t"}},
    {"write", {"INSERT INTO t VALUES (#%)", "INSERT INTO scoped VALUES (#%)"}},
    {"set",
     {"SET <name> TO '<value>'", "SET <name> TO '<value>'", "SET LOCAL <name> TO '<value>'",
      "SELECT set_config('<name>', '<value>', true)", "RESET <name>",
      "SELECT set_config('<name>', '<value>', false)"}},
    {"name", {"app.a", "app.b", "search_path", "work_mem", "role", "application_name"}},
    {"value", {"c#a", "c#b", "c#c"}},
    {"control", {"BEGIN", "COMMIT", "ROLLBACK"}},
    {"named",
     {"PREPARE <s> AS <body>", "PREPARE <s> AS <body>", "PREPARE e AS SELECT #% FROM t",
      "DEALLOCATE e", "DEALLOCATE <s>", "DEALLOCATE ALL"}},
    {"body", {"<read>", "<write>", "SELECT #% ,sneak() FROM scoped"}},
    {"s", {"s1", "s2"}},
    {"failing", {"SELECT #% FROM missing", "SELECT #% /0 FROM t", "SET work_mem TO 'bad'"}},
    {"other",
     {"SELECT #% ,sneak() FROM t", "SELECT #% ,sneak() FROM t", "SELECT pg_advisory_lock(1)",
      "SELECT pg_advisory_unlock_all()", "RESET ALL", "LISTEN <s>", "UNLISTEN <s>", "UNLISTEN *"}},
};

// Each run has its own few kinds of request, which makes rare combinations likely.
Grammar thinned(std::mt19937_64& random) {
  Grammar grammar = kGrammar;
  for (auto& [name, choices] : grammar) {
    const std::string kept = choices[random() % choices.size()];
    std::erase_if(choices, [&random](const std::string& /*choice*/) { return random() % 2 == 0; });
    choices.push_back(kept);
  }
  return grammar;
}

std::string expand(const Grammar& grammar, std::string_view pattern, char client,
                   std::mt19937_64& random) {
  std::string text;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '<') {
      const std::size_t end = pattern.find('>', at);
      const auto& choices = grammar.find(pattern.substr(at + 1, end - at - 1))->second;
      text += expand(grammar, choices[random() % choices.size()], client, random);
      at = end;
    } else if (pattern[at] == '%') {
      text += std::to_string(random() % 100);
    } else {
      text += pattern[at] == '#' ? client : pattern[at];
    }
  }
  return text;
}

Plan draw_plan(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto one_in = [&random](unsigned count) { return random() % count == 0; };
  Plan plan{{},         seed,     1 + random() % 3, one_in(4) ? 40U : 4096U, one_in(2) ? 1U : 200U,
            !one_in(4), one_in(3)};
  plan.always_batch = one_in(2);
  plan.workers = one_in(3) ? 2 : 1;
  plan.sharded = one_in(4);
  plan.replica = one_in(4);
  Grammar grammar = thinned(random);
  // A client can move to another shard only between transactions, and while it is not pinned.
  constexpr std::string_view kMove =
      "Q ROLLBACK|Q SELECT pg_advisory_unlock_all()|wait|Q SET app.tenant TO '<tenant>'|wait|";
  grammar["tenant"] = {"c#x", "c#y"};
  // Going back to the tenant of the startup parameters would be such a move, at any moment.
  const bool moves = plan.sharded && !one_in(3);
  for (auto& [name, choices] : grammar) {
    for (std::string& choice : choices) {
      if (moves)
        absl::StrReplaceAll({{"RESET ALL", "RESET role"}, {"DISCARD ALL", "RESET role"}}, &choice);
    }
  }
  // A FunctionCall may set anything, so the pooler rightly wants the tenant named again after one.
  if (plan.sharded) std::ranges::replace(grammar["odd"], std::string("F"), "S");
  for (char client = '1'; client <= '4'; ++client) {
    Part& part = plan.parts.emplace_back();
    for (const char* name : {"app.a", "search_path", "work_mem", "application_name"}) {
      if (one_in(4)) part.startup.push_back({name, {{'c', client, 's'}}});
    }
    if (one_in(12)) part.mode = Mode::kSession;
    if (one_in(24)) part = {"", {{"work_mem", "bad"}}, Mode::kTransaction, true};
    if (plan.sharded)
      part.startup.push_back({"app.tenant", expand(grammar, "<tenant>", client, random)});
    for (int left = 14; left > 0; --left) {
      if (moves && part.mode != Mode::kSession && one_in(6))
        part.script += expand(grammar, kMove, client, random);
      part.script += expand(grammar, one_in(4) ? "<request>|" : "<request>|wait|", client, random);
    }
  }
  return plan;
}

using Tally = std::map<stats::Count, std::uint64_t>;

std::string fault_in(const Plan& plan, Tally* tally = nullptr) {
  try {
    World world(plan);
    world.run();
    if (tally == nullptr) return "";
    for (auto& [what, sum] : *tally) sum += world.count(what);
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

// Drops messages for as long as some schedule still breaks the same invariant, and shows the rest.
std::string explain(Plan plan) {
  const auto invariant = [](const Plan& tried) { return fault_in(tried).substr(0, 12); };
  const std::string broken = invariant(plan);
  const auto still_fails = [&](Plan& tried) {
    for (int attempts = 0; attempts < 3; ++attempts, ++tried.seed) {
      if (invariant(tried) == broken) return true;
    }
    return false;
  };
  for (const std::ptrdiff_t span : {1000, 16, 5, 4, 3, 2, 1, 1}) {
    for (std::size_t part = 0; part < plan.parts.size(); ++part) {
      auto lines = split_script(plan.parts[part].script);
      for (std::ptrdiff_t at = 0; at < std::ssize(lines);) {
        auto fewer = lines;
        fewer.erase(fewer.begin() + at, fewer.begin() + std::min(at + span, std::ssize(fewer)));
        Plan tried = plan;
        tried.parts[part].script = join(fewer);
        if (still_fails(tried)) {
          plan = tried;
          lines = fewer;
        } else {
          at += span > 5 ? span : 1;
        }
      }
    }
  }
  std::string text = fault_in(plan) + (plan.sharded ? "\n sharded" : "") +
                     (plan.replica ? "\n with a replica" : "");
  for (const Part& part : plan.parts) {
    if (part.script.empty()) continue;
    text += part.mode == Mode::kSession ? "\n session  " : "\n client   ";
    for (const Setting& setting : part.startup) text += setting.name + "=" + *setting.value + " ";
    text += part.script;
  }
  return text;
}

std::uint64_t from_environment(const char* name, std::uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::strtoull(value, nullptr, 10);
}

}  // namespace

TEST(SessionSimulation, KeepsItsInvariants) {
  const std::uint64_t first = from_environment("PGBRAID_SIM_SEED", 1);
  const std::uint64_t runs = from_environment("PGBRAID_SIM_RUNS", kUsualRuns);
  using enum stats::Count;
  Tally tally{{kBatchedReads, 0},    {kFallbackError, 0},
              {kFallbackTimeout, 0}, {kReplicaReads, 0},
              {kCatalogScans, 0},    {kBackendMoves, 0},
              {kPinsTaken, 0},       {kScrubs, 0},
              {kMergedWrites, 0},    {kBackendlessTransactions, 0},
              {kTripwireFirings, 0}};
  for (std::uint64_t seed = first; seed < first + runs; ++seed) {
    const Plan plan = draw_plan(seed);
    ASSERT_TRUE(fault_in(plan, &tally).empty())
        << "PGBRAID_SIM_SEED=" << seed << ": " << explain(plan);
  }
  if (runs < kUsualRuns) return;
  for (const auto& [what, sum] : tally)
    EXPECT_GT(sum, 0U) << "no run has reached stats::Count " << static_cast<int>(what);
}

}  // namespace pgbraid::engine::test
