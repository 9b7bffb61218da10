#include "diagnosis/results/server_settings.h"

#include <gtest/gtest.h>

namespace stepscope::results {
namespace {

TEST(ChangesWithEachLaunch, AlsoHoldsForTheSettingsOfANamedServer) {
  for (const std::string prefix : {"", "decode."}) {
    EXPECT_TRUE(ChangesWithEachLaunch(prefix + "launch_command"));
    EXPECT_TRUE(ChangesWithEachLaunch(prefix + "max_total_num_tokens"));
    EXPECT_FALSE(ChangesWithEachLaunch(prefix + "max_total_tokens"));
  }
}

}  // namespace
}  // namespace stepscope::results
