"""What HolisticTraceAnalysis offers that is nearest to a triage: hta_triage.py FOLDER."""

import sys

from hta.trace_analysis import TraceAnalysis


def main() -> None:
    analysis = TraceAnalysis(trace_dir=sys.argv[1])
    print(analysis.get_temporal_breakdown(visualize=False))
    print(analysis.get_gpu_kernel_breakdown(visualize=False)[1])


if __name__ == "__main__":
    main()
