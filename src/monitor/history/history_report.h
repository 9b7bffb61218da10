#pragma once

#include "base/core/json.h"
#include "base/render/document.h"
#include "monitor/history/reader.h"
#include "monitor/history/times.h"

namespace stepscope::history {

// What happened between two times. The stretch is narrowed to the runs within it.
class HistoryReport {
 public:
  HistoryReport(Reader& reader, const TimeRange& range, Nanos now);

  render::Document ToDocument();
  Json ToJson();
  // With the latest incidents' evidence, and the figures around each.
  Json ToPage();

 private:
  // The time of the figures. Unless it was asked for, it leaves out runs that would dwarf the rest.
  void ChooseStretch(const TimeRange& range);
  const Run& RunOf(const Incident& incident) const;
  bool IsLive(const Run& run) const;
  std::string Lasted(const Incident& incident) const;
  std::string FolderOf(const Incident& incident) const;
  void AddFigures(render::Document& document);

  Reader& reader_;
  const Nanos now_;
  std::vector<Run> runs_;
  std::vector<Incident> incidents_;
  Nanos from_, to_;
  Warnings warnings_;
};

// An array with an object for each figure and run that has any value.
Json SeriesJson(const Stretch& stretch);

}  // namespace stepscope::history
