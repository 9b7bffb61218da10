#pragma once

#include <string>
#include <vector>

#include "report/exporter/extract.h"

// The parts of a Perfetto export's text that are formatted once for each trace or description, not for each event.
namespace stepscope::exporter {

// Returns a distinct label for each trace, such as "rank 3 TP1 DP1". A single trace gets the empty label.
std::vector<std::string> LabelsOf(const ExportedRun& run);

// Returns the start of the file, up to and including the bracket that opens the events.
std::string OpeningOf(const ExportedRun& run, const std::vector<std::string>& labels);

struct DescriptionText {
  std::string head;       // From the event's opening brace to its name.
  std::string arguments;  // The members of `args`, each preceded by a comma.
};
DescriptionText TextOf(const Description& description, const model::NamePool& names);

// Returns the text of the slice that shows a step.
DescriptionText TextOf(const SelectedStep& selected);

}  // namespace stepscope::exporter
