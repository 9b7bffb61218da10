#include "diagnosis/findings/findings_list.h"

namespace stepscope::findings {

render::NumberedList::Item ListItem(const Finding& finding, const std::string& suffix) {
  return {finding.title + suffix, {finding.evidence, "Do: " + finding.action}};
}

}  // namespace stepscope::findings
