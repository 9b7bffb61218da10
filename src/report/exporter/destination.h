#pragma once

#include "report/exporter/exporter.h"
