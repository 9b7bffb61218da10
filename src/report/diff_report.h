#pragma once

#include <string>

#include "base/json.h"
#include "diff/diff.h"
#include "render/document.h"

namespace stepscope::report {

// `paths` are the two arguments as the user gave them.
Json ToJson(const diff::Result& result, const diff::Both<std::string>& paths);
render::Document ToDocument(const diff::Result& result, const diff::Both<std::string>& paths);

// One or two sentences on what happened to the stage's steps.
std::string Headline(const diff::StageChange& stage);

}  // namespace stepscope::report
