#pragma once

#include <optional>
#include <string>
#include <vector>

#include "diagnosis/findings/finding.h"
#include "diagnosis/latency/analysis.h"
#include "diagnosis/servers/evidence.h"
#include "diagnosis/servers/phases.h"

// Turns the saved evidence of one server into the findings and figures of its report.
namespace stepscope::servers {

struct Analysis {
  Evidence evidence;
  std::string summary;                      // One sentence that says what limits the server.
  std::vector<findings::Finding> findings;  // The most important comes first. None has a gain.
  std::vector<findings::Note> notes;        // These include the evidence's.
  rules::Stretch total;                     // Of the timeline if there is one, and otherwise of the scrapes.
  std::vector<Phase> phases;                // It is empty if the evidence has no timeline or no clock.
  std::vector<rules::StepRow> decode;
  latency::Analysis requests;           // Its findings and notes are among those above.
  std::vector<latency::Analysis> runs;  // One for each of the evidence's runs.
};

Analysis Analyse(Evidence evidence);

}  // namespace stepscope::servers
