#include "scripted_client.h"

#include <algorithm>

namespace pgbraid::engine::test {
namespace {

// A ParameterStatus counts only for what the client believes at the next ReadyForQuery.
void note_lines(std::string& bytes, std::string& name, std::vector<std::string>& lines) {
  constexpr std::string_view kReport = "S application_name";
  for (const std::string& line : take_lines(bytes)) {
    if (line.starts_with(kReport)) {
      name = line.substr(kReport.size());
    } else {
      lines.push_back(line[0] == 'Z' ? line + name : line);
    }
  }
}

}  // namespace

ScriptedClient::ScriptedClient(const Part& own_part, char digit)
    : part(own_part), disturbed(part.may_fail), digit_(digit) {
  Values startup;
  for (const Setting& setting : part.startup) startup[setting.name] = setting.value.value_or("");
  Model direct(expected_commits_, startup);
  std::string name = application_name_ = startup["application_name"];
  bursts_.push_back({0, part.raw});
  for (const std::string& line : split_script(
           part.script + (part.script.ends_with('|') || part.script.empty() ? "S" : "|S"))) {
    if (line == "wait") {
      bursts_.push_back({expected_.size()});
      continue;
    }
    bursts_.back().bytes += encode(line);
    direct.receive(encode(line));
    note_lines(direct.output, name, expected_);
  }
  // Half of the clients leave without waiting for their last replies.
  bursts_.push_back({expected_.size() % 2 == 0 ? 0 : expected_.size(), encode("X")});
  expected_channels_ = direct.channels();
}

bool ScriptedClient::can_send() const {
  return !link->pooler_done && !link->peer_done && !bursts_.empty() &&
         (disturbed || heard_.size() >= bursts_.front().after);
}

void ScriptedClient::send() {
  link->to_pooler += bursts_.front().bytes;
  bursts_.pop_front();
}

std::string ScriptedClient::comparison() const {
  return "\n heard    " + join(heard_) + "\n expected " + join(expected_);
}

void ScriptedClient::read_replies() {
  if (link->from_pooler.empty()) return;
  const std::size_t first = heard_.size();
  note_lines(link->from_pooler, application_name_, heard_);
  for (std::size_t at = first; at < heard_.size(); ++at) {
    const std::string& line = heard_[at];
    // Raw bytes may carry any digit.
    const bool own =
        !part.raw.empty() || !line.starts_with("D ") || line[2] == 'c' || line[2] == digit_;
    const bool leaked = line.find(kLeaked) != std::string::npos;
    if (own && !leaked && (disturbed || (at < expected_.size() && line == expected_[at]))) continue;
    require(false, "a reply differs from a direct connection's" + comparison());
  }
}

void ScriptedClient::check_channels(const ClientSession& session) const {
  if (disturbed || heard_ != expected_ || session.mode == Mode::kSession) return;
  require(session.extras ? std::ranges::equal(session.extras->channels, expected_channels_)
                         : expected_channels_.empty(),
          "a client listens to the channels that it would directly");
}

void ScriptedClient::check_outcome(std::vector<std::string> committed) const {
  if (!link->pooler_done) require(false, "no client stalls" + comparison());
  if (disturbed) return;
  if (heard_ != expected_) require(false, "a client hears all before it leaves" + comparison());
  std::erase_if(committed, [this](const std::string& write) { return write[0] != digit_; });
  require(committed == expected_commits_, "a client commits what it would directly");
}

}  // namespace pgbraid::engine::test
