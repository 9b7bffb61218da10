#include "diagnosis/findings/findings_list.h"

namespace stepscope::findings {

render::NumberedList::Item ListItem(const Finding& finding, const std::string& suffix) {
  render::NumberedList::Item item{finding.title + suffix, {finding.evidence}};
  if (!finding.action.empty()) item.lines.push_back("Do: " + finding.action);
  return item;
}

}  // namespace stepscope::findings
