#include "base/io/gzip.h"
