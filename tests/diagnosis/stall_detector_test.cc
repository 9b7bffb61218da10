#include "diagnosis/rules/stall_detector.h"

#include <gmock/gmock.h>

#include <functional>
#include <random>

namespace stepscope::rules {
namespace {

using Phase = StallDetector::Phase;

// One scheduler on a clock of its own. A sample is taken each second, and connections age with the clock.
class Detector : public ::testing::Test {
 protected:
  Phase Pass(
      int seconds, const std::function<void()>& each_second = [] {}) {
    for (int i = 0; i < seconds; ++i) {
      for (Connection& connection : sample_.connections) connection.quiet_for += kSecond;
      each_second();
      detector_.Update(sample_, now_ += kSecond);
    }
    return detector_.status().phase;
  }
  Phase Decode(int seconds, double running) {
    sample_.running = running;
    return Pass(seconds, [&] {
      sample_.progress = {sample_.output_tokens += 100};
      for (Connection& connection : sample_.connections) connection.quiet_for = 0;
      Beat();
    });
  }
  void Beat() {
    for (double& beats : sample_.heartbeats) ++beats;
  }

  SchedulerSample sample_{.progress = {0}, .activity = Activity::kNone};
  StallDetector detector_{10 * kSecond};
  Nanos now_ = 1000 * kSecond;
};

TEST_F(Detector, RepliesThatStopWhileNothingComputesAreAStallUntilTheyGoOn) {
  EXPECT_EQ(Pass(60), Phase::kIdle);
  EXPECT_EQ(Decode(5, 4), Phase::kServing);
  EXPECT_EQ(Pass(9), Phase::kServing);
  EXPECT_EQ(Pass(1), Phase::kStalled);
  sample_.activity = Activity::kBusy;
  EXPECT_EQ(Pass(20), Phase::kStalled);
  EXPECT_EQ(Decode(1, 4), Phase::kServing);
}

TEST_F(Detector, AStepThatProvablyComputesIsLongUntilFiveMinutesHavePassed) {
  Decode(5, 4);
  sample_.activity = Activity::kWorking;
  EXPECT_EQ(Pass(299), Phase::kLongStep);
  EXPECT_EQ(Pass(1), Phase::kStalled);
}

TEST_F(Detector, AHangAtTheEndOfALongStepShowsWithinHalfTheThreshold) {
  Decode(5, 4);
  sample_.activity = Activity::kWorking;
  Pass(30);
  sample_.activity = Activity::kNone;
  EXPECT_EQ(Pass(5), Phase::kLongStep);
  EXPECT_EQ(Pass(1), Phase::kStalled);
}

TEST_F(Detector, AStepThatStaysBusyKeepsItsProofForAsLongAgain) {
  Decode(5, 4);
  sample_.activity = Activity::kWorking;
  Pass(30);
  sample_.activity = Activity::kBusy;
  EXPECT_EQ(Pass(30), Phase::kLongStep);
  EXPECT_EQ(Pass(1), Phase::kSuspected);
}

TEST_F(Detector, SpinningIsSuspectedOnTimeAndAStoppedProcessDecidesIt) {
  Decode(5, 4);
  sample_.activity = Activity::kBusy;
  EXPECT_EQ(Pass(10), Phase::kSuspected);
  EXPECT_EQ(Pass(100), Phase::kSuspected);
  sample_.activity = Activity::kStopped;
  EXPECT_EQ(Pass(1), Phase::kSuspected);
  EXPECT_EQ(Pass(1), Phase::kStalled);
}

TEST_F(Detector, ProcessesThatWeCannotSeeAreGivenAMinute) {
  sample_.activity = Activity::kUnknown;
  Decode(5, 4);
  EXPECT_EQ(Pass(59), Phase::kSuspected);
  EXPECT_EQ(Pass(1), Phase::kStalled);
}

TEST_F(Detector, AQuietWaitForAFirstTokenIsOnlySuspected) {
  Decode(5, 1);
  sample_.input_tokens += 9000;  // The next request follows within the same second.
  Decode(1, 1);
  EXPECT_EQ(Pass(59), Phase::kSuspected);
  EXPECT_EQ(Pass(1), Phase::kStalled);
}

TEST_F(Detector, GaugesAreStaleOnceTheClientsHaveGoneAndANewRequestStartsAfresh) {
  sample_.connections.resize(4);
  Decode(5, 4);
  sample_.connections.clear();
  EXPECT_EQ(Pass(600), Phase::kStaleGauges);
  sample_.connections.assign(3, {.unanswered = true});
  EXPECT_EQ(Pass(9), Phase::kServing);
  EXPECT_EQ(Pass(1), Phase::kStalled);
}

TEST_F(Detector, AStreamThatHasGoneSilentIsAClientButAPollerIsNot) {
  sample_.connections.resize(1);
  Decode(5, 4);
  EXPECT_EQ(Pass(10), Phase::kStalled);
  Decode(5, 4);
  EXPECT_EQ(Pass(30, [&] { sample_.connections[0].quiet_for %= 3 * kSecond; }), Phase::kStaleGauges);
}

TEST_F(Detector, ALoneUnansweredConnectionNeverFailsReadinessUnlessAProcessIsStopped) {
  Pass(5);
  sample_.connections = {{.unanswered = true}};
  EXPECT_EQ(Pass(10), Phase::kSuspected);
  EXPECT_EQ(Pass(3600), Phase::kSuspected);
  sample_.activity = Activity::kStopped;
  EXPECT_EQ(Pass(1), Phase::kSuspected);
  EXPECT_EQ(Pass(1), Phase::kStalled);
}

TEST_F(Detector, AReplyThatIsLoggedAfterItsLastTokenIsNoNewRequest) {
  sample_.arrivals_are_logged = true;
  Decode(5, 0);
  sample_.arrivals += 8;
  EXPECT_EQ(Pass(60), Phase::kIdle);
}

TEST_F(Detector, AQueueCountIsALeakUnlessRequestsArrivedForIt) {
  sample_.heartbeats = {0};
  sample_.activity = Activity::kBusy;  // An idle scheduler polls.
  Decode(5, 8);
  sample_.running = 0;
  sample_.waiting = 24;
  EXPECT_EQ(Pass(60, [&] { Beat(); }), Phase::kStaleGauges);
  sample_.arrivals += 4;
  sample_.waiting += 4;
  EXPECT_EQ(Pass(11, [&] { Beat(); }), Phase::kStalled);
}

TEST_F(Detector, AnIdleRanksLoopDoesNotHideAnotherRanksStep) {
  sample_.heartbeats = {0, 0};
  sample_.activity = Activity::kBusy;
  Decode(5, 8);
  EXPECT_EQ(Pass(20, [&] { ++sample_.heartbeats[0]; }), Phase::kSuspected);
}

TEST_F(Detector, APauseStopsTheClockAndItStartsAgainAfterwards) {
  Decode(5, 4);
  sample_.paused = true;
  EXPECT_EQ(Pass(3600), Phase::kPaused);
  sample_.paused = false;
  EXPECT_EQ(Pass(9), Phase::kServing);
  EXPECT_EQ(Pass(1), Phase::kSuspected);
}

TEST_F(Detector, NoSamplesRaiseAnAlarmWithinTheThresholdOfProgressOrAPause) {
  std::mt19937 random(1);
  Nanos reset_ns = now_;
  int alarms = 0;
  for (int second = 0; second < 20000; ++second) {
    if (random() % 4 == 0) {
      sample_.running = static_cast<double>(random() % 5);
      sample_.arrivals += static_cast<double>(random() % 2);
      sample_.activity = static_cast<Activity>(random() % 5);
      sample_.connections.assign(random() % 3, {random() % 2 == 0, static_cast<Nanos>(random() % 30) * kSecond});
    }
    const bool moves = random() % 30 == 0;
    sample_.progress[0] += moves ? 1 : 0;
    sample_.paused = random() % 60 == 0;
    const Phase phase = Pass(1);
    if (moves || sample_.paused) reset_ns = now_;
    if (phase < Phase::kSuspected) continue;
    ++alarms;
    ASSERT_GE(now_ - reset_ns, 10 * kSecond) << "at second " << second;
  }
  EXPECT_GT(alarms, 0);
}

}  // namespace
}  // namespace stepscope::rules
