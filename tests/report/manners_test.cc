#include "base/core/text.h"
#include "tests/report/fixture.h"

namespace stepscope::exporter {
namespace {

using test::RunStepscope;
using testing::HasSubstr;

// The program is $0.
test::Outcome InBash(const std::string& script, const std::string& argument = "") {
  return test::RunProgram({"/bin/bash", "-c", script, test::ProgramPath(), argument});
}

std::string Refusal(const std::vector<std::string>& arguments) {
  const test::Outcome outcome = RunStepscope(arguments);
  EXPECT_EQ(outcome.status, 2) << outcome.err;
  EXPECT_EQ(outcome.out, "");
  return outcome.err;
}

TEST(Manners, SuggestsTheNearestCommand) {
  EXPECT_THAT(Refusal({"exprot", "x"}), HasSubstr("Did you mean stepscope export?"));
  EXPECT_THAT(Refusal({"exprot", "--help"}), HasSubstr("Did you mean stepscope export?"));
  EXPECT_THAT(Refusal({"/dev/null"}), HasSubstr("Did you mean stepscope triage /dev/null?"));
  EXPECT_THAT(Refusal({"xyzzy"}), HasSubstr("Use one of"));
  EXPECT_THAT(Refusal({"--verison"}), HasSubstr("Did you mean --version?"));
}

TEST(Manners, SuggestsTheNearestFlag) {
  EXPECT_THAT(Refusal({"export", "x", "--stpes", "1"}), HasSubstr("Did you mean --steps?"));
  EXPECT_THAT(Refusal({"export", "x", "--no_python"}), HasSubstr("Did you mean --no-python?"));
  EXPECT_THAT(Refusal({"export", "x", "--mapping", "y"}), HasSubstr("Did you mean --mapping-input?"));
  EXPECT_THAT(Refusal({"sample", "--sede=4"}), HasSubstr("no flag --sede. Did you mean --seed?"));
  EXPECT_THAT(Refusal({"sample", "x", "--no-python"}), HasSubstr("It belongs to export."));
  EXPECT_THAT(Refusal({"export", "x", "--to", "csv"}), HasSubstr("perfetto, sqlite"));
}

TEST(Manners, EveryCommandsHelpHasExamplesAndFitsTheTerminal) {
  const test::Outcome top = RunStepscope({"--help"});
  EXPECT_EQ(top.status, 0);
  EXPECT_THAT(top.out, HasSubstr("Examples:\n  stepscope "));
  const std::size_t start = top.out.find("Commands:\n");
  int commands = 0;
  for (const auto line : Split(std::string_view(top.out).substr(start, top.out.find("\n\n", start) - start), '\n')) {
    if (!line.starts_with("  ") || line[2] == ' ') continue;
    const std::string name(line.substr(2, line.find(' ', 2) - 2));
    const std::string help = InBash(R"(COLUMNS=80 "$0" help "$1")", name).out;
    const std::size_t examples = help.find("Examples:\n");
    ASSERT_NE(examples, help.npos) << name;
    for (const auto row : Split(std::string_view(help).substr(0, examples), '\n')) EXPECT_LE(row.size(), 80) << row;
    ++commands;
  }
  EXPECT_GE(commands, 3);
}

TEST(Manners, BashCompletesCommandsFlagsAndChoices) {
  const auto complete = [](const std::string& words) {
    return InBash(R"(source <("$0" completion bash); COMP_WORDS=(stepscope $1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
                     _stepscope; echo -n "${COMPREPLY[*]}")",
                  words)
        .out;
  };
  EXPECT_EQ(complete("expo"), "export");
  EXPECT_EQ(complete("export x --no-p"), "--no-python");
  EXPECT_EQ(complete("export --to s"), "sqlite");
  EXPECT_EQ(complete("export --stage = d"), "decode");
  EXPECT_EQ(complete("completion z"), "zsh");
  EXPECT_EQ(complete("export -o s"), "");  // Left to the shell's file names.
}

class ExportCommand : public ExportTest {};

TEST_F(ExportCommand, StreamsFromStandardInputToStandardOutput) {
  const std::string run = WriteRun({.layers = synth::Layers(1)});
  const test::Outcome outcome = RunStepscope({"export", "-", "--to", "perfetto"}, run + "/" + truth_[0].file_name);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(ReadFacts({.paths = {folder_.Write("out.json", outcome.out)}}).traces[0].second.total,
            truth_[0].truth.gpu.total_ns);
}

TEST_F(ExportCommand, TellsTheFormatByTheEndingAndNeedsAFileForADatabase) {
  const std::string run = WriteRun({.layers = synth::Layers(1)});
  const test::Outcome outcome = RunStepscope({"export", run, "-o", Path("out.db"), "--stage", "decode"});
  EXPECT_THAT(outcome.err, HasSubstr("1 rank, 4 steps"));
  EXPECT_TRUE(ReadFile(Path("out.db")).starts_with("SQLite format 3"));
  EXPECT_THAT(Refusal({"export", run, "--to", "sqlite"}), HasSubstr("-o trace.db"));
  EXPECT_THAT(Refusal({"export", run, "-o", Path("out")}), HasSubstr("--to perfetto"));
  EXPECT_EQ(RunStepscope({"export", run, "-o", Path("absent/out.json")}).status, 3);
}

TEST_F(ExportCommand, AClosedPipeEndsItQuietlyButAFullDiskDoesNot) {
  const std::string run = WriteRun({.layers = synth::Layers(16)});
  for (const std::string trap : {"", "trap '' PIPE; "}) {
    const test::Outcome outcome =
        InBash(trap + R"("$0" export "$1" --to perfetto | head -c 1; exit "${PIPESTATUS[0]}")", run);
    EXPECT_EQ(outcome.status, 141) << trap;
    EXPECT_EQ(outcome.err, "") << trap;
  }
  EXPECT_THAT(InBash(R"("$0" --help >/dev/full)").err, HasSubstr("No space left"));
}

}  // namespace
}  // namespace stepscope::exporter
