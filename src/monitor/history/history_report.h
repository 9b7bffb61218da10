#pragma once

#include "base/render/columns.h"
#include "monitor/history/reader.h"
#include "monitor/history/times.h"

namespace stepscope::history {

// Reports the runs, incidents and figures between two times. The range is narrowed to the runs within it.
class HistoryReport {
 public:
  HistoryReport(Reader& reader, const TimeRange& range, Nanos now);

  render::Document ToDocument();
  Json ToJson(render::JsonFor reader = render::JsonFor::kUsers);
  // Returns the data of the HTML page, which adds the latest incidents' evidence and the figures around each.
  Json ToPage();

 private:
  // Chooses the time range of the figures. Unless the user asked for them, it leaves out runs that are dated so far
  // away that the others would shrink to a point.
  void NarrowRange(const TimeRange& range);
  void AddFigures(render::Document& document);

  Reader& reader_;
  const Nanos now_;
  std::vector<Run> runs_;
  std::vector<Incident> incidents_;  // Each one's folder is a whole path here, or empty if it is gone.
  Nanos from_, to_;
  Warnings warnings_;
};

// Returns the kind of an incident's finding, followed by its code if that differs, as in "crash (engine_error)".
std::string NameOfIncident(const std::string& code);

// Returns an array with an object for each run and each figure that has any value.
Json SeriesJson(const FigureRows& figures);

}  // namespace stepscope::history
