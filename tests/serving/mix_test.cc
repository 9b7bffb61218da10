#include "serving/workload/mix.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/serving/mix_properties.h"

namespace stepscope::workload {
namespace {

TEST(MixFlag, EverySpellingGivesOneValue) {
  for (const char* text : {"0.9:128:64,0.1:4000:8", "10%:4000:8, 90%:128:64", "9:128:64,1:4000:8"})
    EXPECT_EQ(FormatMix(ParseMix(text)), "0.9:128:64,0.1:4000:8") << text;
  EXPECT_THAT(CountPrompts(ParseMix("0.33:1:1,0.33:2:1,0.33:3:1"), 10), testing::ElementsAre(4, 3, 3));
}

TEST(MixFlag, ABadValueIsRefused) {
  for (const char* text : {"", "1:2", "1:2:3:4", "1:2:3,", "0:2:3", "-1:2:3", "nan:2:3", "inf:2:3", "1:0:3", "1:2.5:3",
                           "1:2:99999999999", "0.5:2:3,0.2:4:5", "50%:2:3"})
    EXPECT_THROW(ParseMix(text), InputError) << text;
}

TEST(MixFlag, AnyValueIsRefusedOrDividesThePrompts) {
  std::mt19937 random(24);
  const std::string_view noise = "0123456789:,.%e- ";
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (unsigned parts = 1 + random() % 5; parts > 0; --parts)
      text +=
          std::to_string(1 + random() % 50) + ':' + std::to_string(1 + random() % 9000) + (parts > 1 ? ":8," : ":8");
    ASSERT_NO_THROW(ParseMix(text)) << text;
    for (int edit = 0; edit < 3; ++edit) {
      ASSERT_EQ(test::BrokenMixProperty(text), "") << text;
      const std::size_t place = random() % text.size();
      text[place] = noise[random() % noise.size()];
    }
  }
}

}  // namespace
}  // namespace stepscope::workload
