// Acceptance lengths in InferenceX's layout: model, then thinking_on or thinking_off, then
// "draft length: mean tokens per verification step".
#pragma once

#include <map>
#include <string>

#include "base/files.hpp"

namespace reprise {

using AcceptanceCurve = std::map<int, double>;

struct AcceptanceTable {
  // By model, then by "on" or "off".
  std::map<std::string, std::map<std::string, AcceptanceCurve>> models;
  std::string comments;  // The file's comment lines.

  // An empty `model` stands for the only one. An empty `thinking` stands for "on" if the table has
  // it, as in AgentX. Throws InputError.
  const AcceptanceCurve& curve(const std::string& model, const std::string& thinking) const;
};

// These throw InputError.
AcceptanceTable read_acceptance_table(const Path& file);
double acceptance_at(const AcceptanceCurve& curve, int draft_length);
int parse_draft_length(const std::string& typed);
std::string parse_thinking(const std::string& typed);  // "on" or "off".

std::string to_yaml(const AcceptanceTable& table);

}  // namespace reprise
