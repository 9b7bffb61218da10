#pragma once

#include <map>
#include <string>
#include <string_view>

#include "trace/kineto/scanner.h"
#include "trace/model/trace.h"

// The envelope is what surrounds the events: the top-level object and its metadata.
namespace stepscope::kineto {

struct Envelope {
  model::Metadata file;
  std::map<std::string, model::Metadata, std::less<>> ranks;  // Keyed by label. Only our own merged export has these.
};

struct Opening {
  Scan scan = Scan::kIncomplete;  // kDamaged means that the text is not a trace.
  std::size_t events_at = 0;
  bool in_object = false;  // If false, the file holds only events and needs no closing bracket.
  bool metadata_lost = false;
};

// Reads from the start of the text up to the first event.
Opening ReadOpening(std::string_view text, Envelope& envelope);

struct Closing {
  bool closed = false;
  bool more_follows = false;  // More events follow, as when two files were concatenated.
  bool metadata_lost = false;
};

// Reads what follows the array of events.
Closing ReadClosing(std::string_view text, bool in_object, Envelope& envelope);

}  // namespace stepscope::kineto
