// Launch lines as people paste them: with variables, containers, JSON, dotted flags and files of options.
#include <gmock/gmock.h>

#include <random>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/text.h"
#include "serving/server/config_file.h"
#include "serving/server/launch_edit.h"
#include "serving/server/launch_plan.h"
#include "tests/support/paths.h"

namespace stepscope::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

const engines::Engine& Vllm() { return *engines::FindEngine("vllm"); }
LaunchCommand Typed(const std::string& text) { return LaunchCommand(ShellWords(text)); }

std::string After(const std::string& text, const engines::Change& change, const std::string& preset = "") {
  const Words words = ShellWords(text);
  return ShellLine(ApplyChange(words, *LaunchCommand(words, &Vllm()).engine(), change, ShellWords(preset)));
}

TEST(LeadingVariables, GoToTheEnvironment) {
  const os::Command command =
      PlanLaunch(LaunchCommand({"A=1", "b_2=x y=z", "vllm", "serve", "C=3"}), Vllm(), {}).command;
  EXPECT_THAT(command.words, ElementsAre("vllm", "serve", "C=3"));
  EXPECT_THAT(command.environment, ElementsAre(Pair("A", "1"), Pair("b_2", "x y=z")));
  EXPECT_THROW(PlanLaunch(LaunchCommand({"A=1 vllm serve"}), Vllm(), {}), InputError);
  EXPECT_EQ(Typed("LLAMA_ARG_PORT=9 llama-server").Port(), 9);
  EXPECT_EQ(After("A=1 vllm serve m", {.env = {{"B", "x y"}}}), "B='x y' A=1 vllm serve m");
}

TEST(LeadingVariables, OneThatWouldCrashACaptureIsTurnedOff) {
  const auto planned = [](const char* text) {
    const engines::Engine* sglang = engines::FindEngine("sglang");
    return PlanLaunch(LaunchCommand(ShellWords(text), sglang), *sglang, {.profiler = ProfilerNeeds{}}).command;
  };
  EXPECT_EQ(planned("SGLANG_PROFILE_V2=1 sglang serve").environment.at("SGLANG_PROFILE_V2"), std::nullopt);
  EXPECT_EQ(ShellLine(planned("env SGLANG_PROFILE_V2=1 sglang serve").words), "env SGLANG_PROFILE_V2=0 sglang serve");
}

TEST(Containers, AreReachedAtThePublishedPort) {
  for (const char* options :
       {"-p 9:8000", "-p9:8000", "-p=9:8000", "--publish 9:8000", "--publish=9:8000/tcp", "--rm -itp 9:8000",
        "-p 0.0.0.0:9:8000", "-p 7-10:7998-8001", "-p 5:8000/udp -p 6:22 -p 9:8000", "--gpus all --init -p 9:8000",
        "-p published=9,target=8000", "--name vllm/vllm-openai -p 9:8000", "--network br0 -p 9:8000"}) {
    for (const char* program : {"docker run", "sudo /bin/podman container run", "docker --context a run"}) {
      const std::string text = Join({program, options, "vllm/vllm-openai m --host 0.0.0.0 --port 8000 -p 1:8000"}, " ");
      EXPECT_EQ(Typed(text).Url(), "http://127.0.0.1:9") << text;
    }
  }
  EXPECT_EQ(Typed("docker run -p [::1]:9:30000 image sglang serve").Url(), "http://[::1]:9");
  EXPECT_EQ(Typed("docker run -p 127.0.0.2:9:80 image").Url(), "http://127.0.0.2:9");
  EXPECT_EQ(Typed("docker run --net=host -p 9:8000 vllm/vllm-openai m").Port(), 8000);
  EXPECT_EQ(Typed("bash -c 'docker run -p 9:8000 vllm/vllm-openai m'").Port(), 9);
}

TEST(Containers, APortThatIsNotPublishedIsNotGuessed) {
  for (const std::string options : {"", "-P", "-p 8000", "-p 127.0.0.1::8000", "-p 9:8001", "-p 9-20:8000"}) {
    const LaunchCommand line = Typed("docker run " + options + " vllm/vllm-openai m --port 8000");
    EXPECT_EQ(line.Url(), "") << options;
    EXPECT_THAT(line.ExplainMissingUrl(), HasSubstr("-p 8000:8000"));
  }
}

TEST(Containers, HaveOnlyTheVariablesThatArePassed) {
  EXPECT_EQ(Typed("docker run --env=VLLM_API_KEY=k vllm/vllm-openai").ApiKey(), "k");
  EXPECT_EQ(Typed("VLLM_API_KEY=k docker run -e VLLM_API_KEY vllm/vllm-openai").ApiKey(), "k");
  EXPECT_EQ(Typed("VLLM_API_KEY=k docker run vllm/vllm-openai").ApiKey(), "");
  EXPECT_EQ(After("docker run --env=AB=0 -e AB vllm/vllm-openai", {.env = {{"AB", "1"}}}),
            "docker run --env=AB=1 -e AB=1 vllm/vllm-openai");
}

TEST(Containers, ThatWeStopAreKeptAttached) {
  const auto planned = [](const std::string& options, const LaunchNeeds& needs) {
    const LaunchCommand parsed(ShellWords("docker run " + options + " image -t 2 -d"), &Vllm());
    return ShellLine(PlanLaunch(parsed, Vllm(), needs).command.words);
  };
  for (const char* options : {"-d -p 9:80", "-it -p 9:80", "-itp 9:80", "--tty --interactive -p 9:80 --detach=true",
                              "--restart unless-stopped -p 9:80", "-p 9:80 --restart=always -dit"})
    EXPECT_EQ(planned(options, {.stopped_by_signal = true}), "docker run -p 9:80 image -t 2 -d") << options;
  EXPECT_EQ(planned("--label -d --init", {.stopped_by_signal = true}), "docker run --label -d --init image -t 2 -d");
  EXPECT_EQ(planned("-it --name a", {}), "docker run -it --name a image -t 2 -d");
  EXPECT_EQ(ShellLine(MakeRelaunchable(ShellWords("docker run --name a image"))), "docker run --rm --name a image");
  EXPECT_EQ(ShellLine(MakeRelaunchable(ShellWords("docker run --name a --rm image"))),
            "docker run --name a --rm image");
  EXPECT_EQ(planned("-v /a:/b", {.shared_folder = "/a/1"}), "docker run -v /a/1:/a/1 -v /a:/b image -t 2 -d");
  EXPECT_EQ(planned("-v /a:/a", {.shared_folder = "/a/1"}), "docker run -v /a:/a image -t 2 -d");
}

TEST(Containers, LlamaServersImageNamesItsEngine) {
  EXPECT_EQ(Typed("docker run -p 9:8080 ghcr.io/ggml-org/llama.cpp:server-cuda -m a").engine(),
            engines::FindEngine("llama"));
}

TEST(QuotedCommand, IsNamedAsTheFault) {
  EXPECT_THAT(Typed("'vllm serve m'").ExplainMissingUrl(), HasSubstr("quotes"));
}

TEST(ChangedFlag, ReplacesAWholeListOrItsOppositeAndKeepsTheSpelling) {
  EXPECT_EQ(After("sglang serve --cuda-graph-bs 16 32 64 m", {{"--cuda-graph-bs", "8"}}),
            "sglang serve --cuda-graph-bs 8 m");
  EXPECT_EQ(After("trtllm-serve m --max_beam_width 1", {{"--max-beam-width=2"}}), "trtllm-serve m --max_beam_width=2");
  EXPECT_EQ(After("vllm serve --no-enforce-eager m", {{"--enforce-eager"}}), "vllm serve m --enforce-eager");
}

TEST(Switches, AreKnownInEachSpellingAndTheLastWins) {
  EXPECT_EQ(Typed("vllm serve m --disable-prefix-caching").Setting("prefix_cache_off"), "");
  EXPECT_EQ(Typed("vllm serve m --disable-prefix-caching --enable-prefix-caching").Setting("prefix_cache_off"),
            std::nullopt);
  EXPECT_EQ(Typed("vllm serve m --enable-a --disable-a").Flag({"--enable-a"}), std::nullopt);
  EXPECT_EQ(After("vllm serve m --disable-prefix-caching", {.remove = {"--no-enable-prefix-caching"}}), "vllm serve m");
}

TEST(DottedFlags, AreMergedWithJsonInBothDirections) {
  EXPECT_EQ(After(R"(vllm serve m --compilation-config '{"mode":3,"pass_config":{"a":true}}' --port 1)",
                  {{"-cc.cudagraph_mode=FULL", "-cc.pass_config.b", "false"}}),
            R"(vllm serve m --compilation-config '{"mode":3,"pass_config":{"a":true,"b":false},)"
            R"("cudagraph_mode":"FULL"}' --port 1)");
  EXPECT_EQ(After("vllm serve m -cc.mode=3 -cc.ops+ +a,+b -cc.size 2k", {{"--compilation_config", R"({"mode":0})"}}),
            R"(vllm serve m --compilation-config '{"mode":0,"ops":["+a","+b"],"size":2000}')");
  EXPECT_EQ(After("vllm serve m --compilation-config.mode 3", {{"-cc.x=1"}}),
            R"(vllm serve m --compilation-config '{"mode":3,"x":1}')");
  EXPECT_EQ(After(R"(vllm serve m --hf_overrides='{"a":1}')", {{"--hf-overrides.b=2"}}),
            R"(vllm serve m --hf-overrides '{"a":1,"b":2}')");
}

TEST(DottedFlags, NeedNoMergingWhereNothingWouldBeLost) {
  EXPECT_EQ(After("vllm serve m", {{"-cc.x=1"}}), "vllm serve m -cc.x=1");
  EXPECT_EQ(After(R"(vllm serve m -sc '{"a":1}')", {{"-sc", R"({"b":2})"}}), R"(vllm serve m -sc '{"b":2}')");
  EXPECT_THROW(After("vllm serve m -cc '{bad'", {{"-cc.x=1"}}), InputError);
  // vLLM itself ignores the JSON here.
  EXPECT_EQ(Typed(R"(vllm serve m -cc.x=1 -cc '{"y":2}')").Flag({"-cc"}), R"({"x":1})");
}

TEST(DottedFlags, KeepWhatAScriptSets) {
  EXPECT_EQ(After("./serve.sh", {{"-cc.x=1"}}, R"(-cc '{"a":1}')"),
            R"(./serve.sh --compilation-config '{"a":1,"x":1}')");
  EXPECT_EQ(After("./serve.sh", {{"-cc.x=1"}}, "--compilation-config.a=1"), "./serve.sh --compilation-config.x 1");
  EXPECT_EQ(After("./serve.sh", {.remove = {"--enforce-eager"}}, "--enforce-eager"), "./serve.sh --no-enforce-eager");
  EXPECT_THROW(After("./serve.sh", {.remove = {"--max-num-seqs"}}, "--max-num-seqs 1"), InputError);
}

class ConfigFiles : public testing::Test {
 protected:
  std::string With(const std::string& line, const std::string& yaml) {
    WriteFileAtomically(file_, yaml);
    return line + " --config " + file_;
  }

  const test::TemporaryFolder folder_;
  const std::string file_ = folder_.path() / "a.yaml";
};

TEST_F(ConfigFiles, GiveSettingsThatTheCommandOverrides) {
  const std::string yaml =
      "\xEF\xBB\xBF# Ours\r\nport: 9\r\ntensor_parallel_size: 4\r\nenforce-eager: yes\r\n"
      "enable-prefix-caching: false\r\nprofiler-config:\r\n  torch_profiler_dir: /t\r\n";
  const LaunchCommand line = Typed(With("vllm serve m -tp 2", yaml));
  EXPECT_EQ(line.Port(), 9);
  EXPECT_EQ(line.Setting("tp"), "2");
  EXPECT_EQ(line.Setting("graphs_off"), "");
  EXPECT_EQ(line.Setting("prefix_cache_off"), "");
  EXPECT_EQ(line.Setting("trace_dir"), "/t");
  EXPECT_EQ(Typed(With("vllm serve m --no-enforce-eager", yaml)).Setting("graphs_off"), std::nullopt);
  EXPECT_EQ(Typed(With("sglang serve", "port: 7\ndisable-radix-cache: false")).Setting("prefix_cache_off"),
            std::nullopt);
  EXPECT_EQ(Typed(With("sglang serve", "port: 7")).Port(), 7);
  EXPECT_EQ(Typed(With("trtllm-serve m", "tensor_parallel_size: 8")).Setting("tp"), "8");
}

TEST_F(ConfigFiles, AreFoundThroughMountsAndFolders) {
  With("", "port: 81");
  const std::string folder = folder_.path();
  EXPECT_EQ(Typed("docker run -p 9:81 -p 8:8000 -v " + folder + ":/c:ro vllm/vllm-openai --config /c/a.yaml").Port(),
            9);
  EXPECT_EQ(Typed("docker run --net host -w /c --mount type=bind,src=" + file_ +
                  ",dst=/c/b.yaml vllm/vllm-openai "
                  "--config b.yaml")
                .Port(),
            81);
  EXPECT_EQ(Typed("sh -c 'cd " + folder + " && vllm serve --config a.yaml'").Port(), 81);
  EXPECT_EQ(LaunchCommand(ShellWords("vllm serve --config a.yaml"), nullptr, folder).Port(), 81);
}

TEST_F(ConfigFiles, ThatCannotBeReadAreNamed) {
  EXPECT_THAT(Typed("vllm serve --config /no/such.yaml").config_problem(), HasSubstr("no such file"));
  EXPECT_THAT(Typed(With("vllm serve", "a: 1\nb: [")).config_problem(), HasSubstr("not valid YAML"));
  EXPECT_THAT(Typed(With("vllm serve", "- a")).config_problem(), HasSubstr("not a table"));
  EXPECT_THAT(Typed(With("vllm serve", "a: &x [*x]")).config_problem(), HasSubstr("refers to itself"));
  EXPECT_THAT(Typed(With("docker run vllm/vllm-openai", "a: 1")).config_problem(), HasSubstr("mounts"));
  EXPECT_THAT(Typed("vllm serve --config=" + file_).config_problem(), HasSubstr("vLLM ignores --config=FILE"));
  EXPECT_EQ(Typed(With("vllm serve", "")).config_problem(), "");
}

TEST_F(ConfigFiles, TheirFlagsCanBeDroppedAndMerged) {
  EXPECT_EQ(After(With("vllm serve m", "enforce-eager: true"), {.remove = {"--enforce-eager"}}),
            "vllm serve m --config " + file_ + " --no-enforce-eager");
  EXPECT_EQ(After(With("vllm serve m", "compilation-config: {mode: 3}"), {{"-cc.x=1"}}),
            "vllm serve m --config " + file_ + R"( --compilation-config '{"mode":3,"x":1}')");
  EXPECT_EQ(After(With("sglang serve --tp 2", "tp: 4\ndisable-radix-cache: true\nbs: [1, 2]"),
                  {.remove = {"--disable-radix-cache"}}),
            "sglang serve --tp 4 --bs 1 2 --tp 2");
  EXPECT_THROW(
      After(With("sglang serve", "api-key: k\ndisable-radix-cache: true"), {.remove = {"--disable-radix-cache"}}),
      InputError);
}

TEST(ConfigFlags, FollowPythonsReadingOfYaml) {
  EXPECT_THAT(FlagsOfConfig("<<: {a: 1, b: 2}\nb: 1_000\nc: 'no'\nd: []\ne: {f: off, g: '1'}\nheadless: false",
                            Vllm().server.syntax),
              ElementsAre("--a", "1", "--b", "1000", "--c", "no", "--e", R"({"f":false,"g":"1"})"));
}

TEST(PrintedCommand, CanBePastedIntoAShell) {
  EXPECT_EQ(ShellLine({"A=x y", "vllm", "B=x y", "{\n\t\"a\": 1\n}"}), R"(A='x y' vllm 'B=x y' '{  "a": 1 }')");
  EXPECT_EQ(ShellLine({"a\n'b\\\x1b"}), R"($'a\n\047b\134\033')");
}

TEST(LaunchCommandProperties, AnyCommandIsReadAndAChangeAlwaysTakesEffect) {
  const Words pieces = {"docker", "run", "-p",  "1:2",   "-e",   "A=1",     "-itp",    "--",  "-",     "vllm",
                        "serve",  "-cc", "{}",  "-cc.a", "-cc.", "-cc.a+=", "--a.b=1", "[1]", "-v",    "/:/",
                        "--port", "",    "x y", "'",     "=",    "--no-",   "1-9:",    "cd",  "-cc=3", "--config"};
  std::mt19937 random(1);
  for (int round = 0; round < 1500; ++round) {
    Words words(random() % 8);
    for (std::string& word : words) word = pieces[random() % pieces.size()];
    EXPECT_LE(LaunchCommand(words, &Vllm()).Port(), 65535);
    words.insert(words.begin(), {"vllm", "serve"});
    if (ContainerRun::Parse(words)) continue;
    try {
      const LaunchCommand changed(ApplyChange(words, Vllm(), {{"-cc.b.c=7", "--max-num-seqs", "3"}}));
      EXPECT_EQ(changed.Flag(NamesOfFlag("-cc.b.c", Vllm())), "7") << ShellLine(words);
      EXPECT_EQ(changed.Flag({"--max-num-seqs"}), "3") << ShellLine(words);
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("cannot be merged")) << ShellLine(words);
    }
    std::erase(words, "");
    EXPECT_EQ(ShellWords(ShellLine(words)), words);
  }
}

TEST(ConfigEncoding, AByteOrderMarkOrUtf16GivesTheSameFlags) {
  const std::string text = "port: 9\r\n";
  std::string utf16 = "\xFF\xFE";
  for (const char c : text) utf16 += {c, '\0'};
  for (const std::string& saved : {text, "\xEF\xBB\xBF" + text, utf16})
    EXPECT_EQ(FlagsOfConfig(saved, Vllm().server.syntax), (Words{"--port", "9"}));
}

}  // namespace
}  // namespace stepscope::server
