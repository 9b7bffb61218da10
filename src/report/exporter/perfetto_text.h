#pragma once

#include <string>
#include <vector>

#include "report/exporter/extract.h"

// The pieces of a Perfetto export that are written once for a trace or a description, not once for each event.
namespace stepscope::exporter {

// "rank 3 TP1 DP1", one for each part and all different. A single part has the empty label.
std::vector<std::string> LabelsOf(const Parts& parts);

// Up to and with the opening bracket of the events.
std::string OpeningOf(const Parts& parts, const std::vector<std::string>& labels);

struct DescriptionText {
  std::string head;       // From the event's opening brace to its name.
  std::string arguments;  // Members of `args`, each with a comma before it.
};
DescriptionText TextOf(const Description& description, const model::NamePool& names);

// The same for the slice that shows a step.
DescriptionText TextOf(const ChosenStep& chosen);

}  // namespace stepscope::exporter
