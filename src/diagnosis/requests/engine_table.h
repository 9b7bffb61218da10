#pragma once

#include "diagnosis/requests/table.h"

namespace stepscope::requests {

// A time before the year 2001 is from a clock that counts from the machine's start.
inline constexpr Nanos kEarliestWallTime = 1'000'000'000 * kSecond;

// Adds `shift` to each of the request's times that is known.
void MoveRequest(Nanos shift, Request& request);

// Completes a table whose rows an engine wrote, in any order and with the times of its own clock. It orders the rows,
// counts their times from the first, and makes their ids distinct.
void FinishEngineTable(Table& table);

}  // namespace stepscope::requests
