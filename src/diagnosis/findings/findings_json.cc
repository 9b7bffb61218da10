#include "diagnosis/findings/findings_json.h"

#include "base/core/json.h"

namespace stepscope::findings {
namespace {

Json ChangeJson(const engines::Change& change) {
  if (change.empty()) return nullptr;
  return {{"flags", change.flags}, {"env", change.env}, {"remove", change.remove}};
}

Json BoundJson(const std::optional<TailBound>& bound) {
  if (!bound) return nullptr;
  return {{"measured_ns", bound->measured}, {"at_best_ns", bound->at_best}};
}

}  // namespace

Json FindingJson(const Finding& finding) {
  return {{"title", finding.title},
          {"evidence", finding.evidence},
          {"action", finding.action},
          {"change", ChangeJson(finding.change)},
          {"saving_ns", nullptr},
          {"gain", nullptr},
          {"unconfirmed", finding.unconfirmed},
          {"may_cost_accuracy", finding.may_cost_accuracy},
          {"drawn_from", Json::array()},
          {"kind", EnumName(finding.kind)},
          {"stage", nullptr},
          {"server", nullptr},
          {"trace", nullptr},
          {"kernels", finding.kernels},
          {"rows", finding.rows},
          {"requests", OrNull(finding.requests)},
          {"ttft_bound", BoundJson(finding.ttft_bound)},
          {"gap_bound", BoundJson(finding.gap_bound)},
          {"trade_off", finding.trade_off},
          {"severity", EnumName(finding.severity)},
          {"since_ns", nullptr},
          {"duration_ns", finding.duration > 0 ? Json(finding.duration) : Json()},
          {"traceback", Json::array()}};
}

}  // namespace stepscope::findings
