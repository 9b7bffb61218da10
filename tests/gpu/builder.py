"""builder.py FOLDER: builds the injected library and the checks' two helper programs with a bare compiler."""

import os
import subprocess
import sys
from pathlib import Path

from harness import HERE, require

SOURCE = HERE.parents[1] / "src"
MONITOR = SOURCE / "monitor"
LIBRARY = "libstepscope_inject.so"


def build(folder, optimise="-O2"):
    """Builds those that the folder lacks. The library's flags are those of src/monitor/inject/CMakeLists.txt."""

    def sources(*folders):
        return [path for name in folders for path in sorted((MONITOR / name).glob("*.cc"))]

    shared = ["-shared", "-Wl,-z,nodelete,-z,now", f"-Wl,--version-script={MONITOR}/inject/exports.map"]
    recorder = [
        MONITOR / "inject/cupti_library.cc",
        MONITOR / "collect/host_process.cc",
        MONITOR / "snapshot/system.cc",
    ]
    targets = {
        LIBRARY: (sources("snapshot", "collect", "inject"), [*shared, "-fvisibility=hidden", optimise]),
        "librecorder.so": ([*recorder, HERE / "recorder.cc"], shared),
        "wrapper": ([*sources("snapshot"), HERE / "wrapper.cc"], []),
    }
    command = [os.environ.get("CXX", "g++"), "-std=c++20", "-fPIC", "-pthread", "-w", f"-I{SOURCE}"]
    command += ["-static-libstdc++", "-static-libgcc", "-Wl,--gc-sections", "-s"]
    compilers = []
    for name, (files, flags) in targets.items():
        if not (folder / name).exists():
            includes = [word for path in files for word in ("-include", path)]
            compilers.append(subprocess.Popen([*command, *flags, *includes, "-xc++", os.devnull, "-o", folder / name]))
    require(not any([compiler.wait() for compiler in compilers]), "the build failed; set CXX to g++ 11 or later")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
