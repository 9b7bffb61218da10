#include "monitor/otlp/payload.h"
