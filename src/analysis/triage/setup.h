#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trace/timeline/timeline.h"

// What the server has turned on, so that nothing is advised that is on or cannot apply.
namespace stepscope::triage {

struct RunAnalysis;

struct Setting {
  std::string name;
  bool on = false;
  std::string evidence;
};

struct Setup {
  std::vector<Setting> settings;  // One that is not listed is not known.
  // Those that the server's arguments turn on, whatever the trace shows.
  std::set<std::string, std::less<>> was_asked_for;

  // The first word on a setting stands.
  void Add(Setting setting);
  bool Is(std::string_view name, bool on) const;
};

// What the names in one trace show.
Setup ReadSetup(const timeline::Timeline& timeline);

// Adds to each trace's set-up what its analyses, its rank's other stages and the server's arguments show. Then gives
// the rows of its fusion and overlap tables their advice.
void SettleSetups(RunAnalysis& run);

}  // namespace stepscope::triage
