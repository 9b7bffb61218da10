#pragma once

#include <vector>

#include "diagnosis/scrapes/pages.h"
#include "diagnosis/servers/evidence.h"

namespace stepscope::scrapes {

// The pages of one server process, oldest first.
using Launch = std::vector<Page>;

// Returns whether nothing in the two descriptions says that they are of different engines or models.
bool MayBeOneServer(const deployment::Server& logged, const Page& page);

// Orders pages by their counters, since names and dates of files prove nothing. Two pages are of different launches if
// they differ in what is fixed at the start, such as the model or the time of the start, or if any counter falls from
// one to the next. Nothing tells a restart from another replica. The launches are in the order of their starts where
// the pages give those, and otherwise in the order given.
std::vector<Launch> SortIntoLaunches(std::vector<Page> pages);

// Adds the launch's figures to `scrapes`, and its facts to the server. Several pages give the counts from the first to
// the last, and one page gives those since the server started.
void AddLaunch(const Launch& launch, servers::Evidence& evidence);

}  // namespace stepscope::scrapes
