#pragma once

#include <string>
#include <vector>

namespace stepscope::test {

struct Outcome {
  int status = 0;  // 128 plus the signal where one ended the program.
  std::string out;
  std::string err;
};

// Runs a program to its end. `input` is the file for its standard input.
Outcome RunProgram(const std::vector<std::string>& words, const std::string& input = "/dev/null");
Outcome RunStepscope(std::vector<std::string> arguments, const std::string& input = "/dev/null");

}  // namespace stepscope::test
