// The record types that this version of CUPTI writes.
#pragma once

#include <cupti_activity.h>
#include <cupti_version.h>

namespace stepscope::standin {

#if CUPTI_API_VERSION >= 130400
using Kernel = CUpti_ActivityKernel13;
#elif CUPTI_API_VERSION >= 130300
using Kernel = CUpti_ActivityKernel12;
#elif CUPTI_API_VERSION >= 130100
using Kernel = CUpti_ActivityKernel11;
#elif CUPTI_API_VERSION >= 130000
using Kernel = CUpti_ActivityKernel10;
#else
using Kernel = CUpti_ActivityKernel9;
#endif

#if CUPTI_API_VERSION >= 26
using Memcpy = CUpti_ActivityMemcpy6;
using Synchronization = CUpti_ActivitySynchronization2;
#else
using Memcpy = CUpti_ActivityMemcpy5;
using Synchronization = CUpti_ActivitySynchronization;
#endif

#if CUPTI_API_VERSION >= 22
using GraphTrace = CUpti_ActivityGraphTrace2;
#else
using GraphTrace = CUpti_ActivityGraphTrace;
#endif

using PeerMemcpy = CUpti_ActivityMemcpyPtoP4;
using Memset = CUpti_ActivityMemset4;

}  // namespace stepscope::standin
