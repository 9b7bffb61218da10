#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trace/timeline/timeline.h"

// Works out which features a server has turned on, so that no finding advises one that is already on or cannot apply.
// What a trace proves counts first, then the server's settings, and then what a trace only suggests.
namespace stepscope::triage {

struct RunAnalysis;

struct Setting {
  std::string name;
  bool on = false;
  std::string evidence;
};

struct Setup {
  std::vector<Setting> settings;  // A setting that is not listed is not known.
  // The names that the server's settings turn on, whatever the trace shows.
  std::set<std::string, std::less<>> requested;

  // Does nothing if the setting is already listed.
  void Add(Setting setting);
  bool Is(std::string_view name, bool on) const;
};

// Returns the settings that the names of one trace's frames, ranges, operators and kernels reveal.
Setup ReadSetup(const timeline::Timeline& timeline);

// Adds to each trace's Setup what its analyses, the same rank's other stages and its server's settings show. Then sets
// the advice in its fusion and overlap tables.
void CompleteSetups(RunAnalysis& run);

}  // namespace stepscope::triage
