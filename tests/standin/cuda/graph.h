// The driver's opaque types. The CUPTI double makes them and the stand-in driver reads them.
#pragma once

#include <cuda.h>

#include <atomic>
#include <deque>
#include <string>

struct CUgraphNode_st {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
  std::string name;
  unsigned grid = 1;
  bool from_library = false;  // Has a CUkernel and no CUfunction.
  CUgraph child = nullptr;
};

struct CUgraph_st {
  unsigned number = 0;
  std::deque<CUgraphNode_st> nodes;
  bool traced_whole = false;
  std::atomic<bool> in_use = false;  // The engine's thread has gone on to use or destroy it.
  bool (*in_callback)() = nullptr;   // Whether this thread is inside one of CUPTI's callbacks.
};
