#pragma once

#include <map>
#include <string>
#include <string_view>

#include "trace/kineto/scanner.h"
#include "trace/model/trace.h"

// What surrounds the events: the top-level object and its metadata.
namespace stepscope::kineto {

struct Envelope {
  model::Metadata file;
  std::map<std::string, model::Metadata, std::less<>> ranks;  // By label. Only our own merged export has them.
};

struct Opening {
  Scan scan = Scan::kIncomplete;  // kDamaged: this is no trace.
  std::size_t events_at = 0;
  bool in_object = false;  // Else the events are all there is, and need no closing bracket.
  bool metadata_lost = false;
};

// Reads from the start of the text up to the first event.
Opening ReadOpening(std::string_view text, Envelope& envelope);

struct Closing {
  bool closed = false;
  bool more_follows = false;  // As where two files were joined.
  bool metadata_lost = false;
};

// Reads what follows the array of events.
Closing ReadClosing(std::string_view text, bool in_object, Envelope& envelope);

}  // namespace stepscope::kineto
