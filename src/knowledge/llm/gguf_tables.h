#pragma once

#include <map>
#include <string>
#include <vector>

// The content of resources/gguf.toml, which describes each field.
namespace stepscope::llm {

struct GgufType {
  int id = 0;
  std::string name;
  double block = 1, bytes = 0;
  std::vector<std::string> files;
};

struct GgufArchitecture {
  std::string type;
  int full_every = 0;
};

struct GgufTables {
  std::vector<GgufType> types;
  std::map<std::string, std::string> keys;
  std::map<std::string, GgufArchitecture> architectures;

  static const GgufTables& Get();
};

}  // namespace stepscope::llm
