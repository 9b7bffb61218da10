#include "diagnosis/logs/read_log.h"
