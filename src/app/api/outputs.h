#pragma once

#include <string>
#include <vector>

namespace stepscope::api {

struct Output {
  std::string flag, path;
  bool is_export = false;  // An export may replace an earlier Perfetto export, although that is a trace.
};

// Decides for every command whether a file may be written. Throws InputError if that would replace a trace, an archive,
// a file that describes a run, one of `inputs` ("-" is standard input), or a log or page in a folder among them.
void RefuseToOverwrite(const Output& output, const std::vector<std::string>& inputs);

}  // namespace stepscope::api
