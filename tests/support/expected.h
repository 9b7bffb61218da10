#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>

#include "base/core/files.h"
#include "tests/support/paths.h"

namespace stepscope::test {

// Checks a report against the file tests/serving/expected/NAME. `make expected` writes the file instead.
inline void ExpectReport(const std::string& name, const std::string& text) {
  const auto path = SourcePath("tests/serving/expected/" + name);
  if (std::getenv("STEPSCOPE_RENEW_EXPECTED") != nullptr) WriteFileAtomically(path, text);
  EXPECT_EQ(ReadFile(path), text) << "If the change is intended, run `make expected` and review the difference.";
}

}  // namespace stepscope::test
