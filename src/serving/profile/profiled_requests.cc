#include "serving/profile/profiled_requests.h"

#include <algorithm>
#include <vector>

#include "base/core/files.h"
#include "base/core/json.h"

namespace stepscope::profile {

void TakeProfiledRequests(load::Driver& driver, bool streamed, latency::ProfiledLoad& load) {
  const std::vector<std::size_t> cut_off = driver.CutOffOpenRequests();
  const std::vector<requests::Record> records = driver.TakeRecords();
  load.table = requests::TableOf(records, driver.start_ns(), streamed);
  load.unread_until = driver.last_reset();
  load.cut_off.clear();
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (!records[i].ok()) continue;
    const bool is_cut_off = std::ranges::binary_search(cut_off, i);
    if (is_cut_off && records[i].ttft == 0) load.table.requests[load.cut_off.size()].first_token = requests::kNoTime;
    load.cut_off.push_back(is_cut_off);
  }
}

void WriteProfiledRequests(const std::filesystem::path& folder, const latency::ProfiledLoad& load) {
  WriteFileAtomically(folder / latency::kProfiledRequestsFile, DumpJson(latency::StoreProfiledLoad(load)) + '\n');
}

}  // namespace stepscope::profile
