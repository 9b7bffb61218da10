#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::monitor {

// Where an engine's metrics are and what it calls them: resources/engines/<id>/metrics.toml.
struct Vocabulary {
  std::string engine;
  std::string path = "/metrics";    // Empty: it has no page.
  std::string add_flag;             // We add it to the command line.
  std::string enable;               // The remedy for a missing page.
  bool needs_key = false;           // The page is behind the server's API key.
  std::vector<std::string> health;  // The first that exists answers 200 while it serves. None may run the model.
  std::vector<std::string> replica_labels;  // Series that differ only in these repeat one figure.
  std::string breakdown_label;              // A gauge with this label set is a part of the one without.
  std::string more_kv_cache = "Give the KV cache more memory, or admit fewer requests at once.";
  // From our word for a figure, such as "waiting", to the engine's names for it, newest first.
  std::map<std::string, std::vector<std::string>, std::less<>> names;
};

const std::vector<Vocabulary>& AllVocabularies();
// One with defaults and no names for an unknown engine.
const Vocabulary& VocabularyOf(std::string_view engine);

}  // namespace stepscope::monitor
