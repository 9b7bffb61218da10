"""Each check fills `found` with what it measured, and raises Failed or Skipped."""

import json
import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import time
import urllib.request

import pairs
from harness import HERE, Child, Skipped, require

STEPS = 20
SOAK_RECORDS = 26_000_000


def total(snapshot, table, field):
    return sum(row[field] for row in snapshot[table])


def measure(engine, model="large"):
    """What STEPS steps add to the figures, and the snapshot after them."""
    before = engine.settled()
    engine.ask("steps", model, STEPS)
    after = engine.settled()
    require(after["state"] == "collecting", f"{after['state']}: {after['reason']}")
    return {
        f"{table}_{field}": total(after, table, field) - total(before, table, field)
        for table in ("kernels", "graphs", "copies", "syncs")
        for field in ("count", "total_ns")
    }, after


def warmed(bench, mode, model="large", **settings):
    engine = bench.start(mode, **settings)
    engine.ask("steps", model, 3)
    return engine


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def read_signals(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(direct.open(f"http://127.0.0.1:{port}/signals", timeout=10))


def cuda_only(machine):
    if machine["rocm"]:
        raise Skipped("CUDA only")


def agrees_with_torch_profiler(bench, machine, found):
    found["torch_profiler"] = theirs = machine["reference"]
    engine = warmed(bench, "node")
    found["ours"], snapshot = measure(engine)
    found["library"] = f"{snapshot['library']} (version {snapshot['library_version']})"
    found["losses"], found["notes"] = snapshot["losses"], snapshot["notes"]
    loaded = engine.ask("libraries", "librocprofiler-sdk.so" if machine["rocm"] else "libcupti")
    require(loaded == [os.path.realpath(snapshot["library"])], f"the process has loaded {loaded}")
    require(found["ours"]["kernels_count"] == theirs["count"] > 0, "the numbers of kernels differ")
    require(abs(found["ours"]["kernels_total_ns"] / theirs["total_ns"] - 1) < 0.1, "kernel times differ by over 10%")
    require(found["ours"]["syncs_count"] > 0, "no synchronisation was seen")
    require(machine["rocm"] or found["ours"]["copies_count"] >= STEPS, "copies are missing")


def graphs_have_structures(bench, machine, found):
    cuda_only(machine)
    found["ours"], snapshot = measure(warmed(bench, "graph"))
    replayed = [graph for graph in snapshot["graphs"] if graph["count"]]
    require(found["ours"]["graphs_count"] == STEPS, "each replay should be one record")
    require(all(re.fullmatch("[0-9a-f]{16}", graph["name"]) for graph in replayed), "a replay has no known structure")
    kernels = [nodes for graph in replayed for nodes in graph["contents"] if nodes["is_kernel"]]
    found["kernels_in_graph"] = inside = sum(nodes["count"] for nodes in kernels)
    require(all(nodes["name"] != "(unnamed)" for nodes in kernels), "walking the graph gave no names")
    require(
        inside * STEPS + found["ours"]["kernels_count"] == machine["reference"]["count"],
        "the graph's contents and the eager kernels do not add up to torch.profiler's count",
    )


def saves_raw_buffers(bench, machine, found):
    cuda_only(machine)
    folder = bench.options.results / "buffers"
    folder.mkdir(exist_ok=True)
    library = bench.options.programs / "librecorder.so"
    recorder = {"CUDA_INJECTION64_PATH": str(library), "STEPSCOPE_RECORD_DIR": str(folder)}
    warmed(bench, "off", "small", variables=recorder).close()
    lines = [line.split() for line in (folder / "index.txt").read_text().splitlines()]
    replayed = {line[1] for line in lines if line[0] == "replayed"}
    require(replayed, "no replay was recorded")
    made = [line for line in lines if line[0] == "instantiated"]
    found["records_carry"] = [
        name for column, name in ((1, "graph id"), (2, "executable id")) if replayed <= {ids[column] for ids in made}
    ]
    require(found["records_carry"], "records carry an id that neither function gives")


def yields_and_resumes(bench, machine, found):
    cuda_only(machine)
    # CUPTI 13.5's header says that this loses the graph's kernels, and `profile` warns of it.
    engine = warmed(bench, "graph")
    engine.request("yield")
    found["whole_after_graph_mode"] = engine.ask("profile", "large", STEPS)["count"] == machine["reference"]["count"]
    engine.request("resume")
    found["graph_mode_resumes"] = measure(engine)[0]["graphs_count"] == STEPS
    engine.close()

    engine = warmed(bench, "node")
    before, _ = measure(engine)
    for attempt in ("first", "second"):
        engine.request("yield")
        theirs = engine.ask("profile", "large", STEPS)
        engine.request("resume")
        found[attempt] = {"torch_profiler": theirs}
        require(theirs["count"] == machine["reference"]["count"], "torch.profiler lacks kernels after a yield")
        after, snapshot = measure(engine)
        ratio = (after["kernels_total_ns"] + after["graphs_total_ns"]) / (
            before["kernels_total_ns"] + before["graphs_total_ns"]
        )
        found[attempt] |= {"whole_graphs": after["graphs_count"] > 0, "time_ratio": ratio, "notes": snapshot["notes"]}
        require(0.8 < ratio < 1.2, f"after resuming, a step seems to take {ratio:.2f} times as long")


def leaves_a_users_trace_whole(bench, machine, found):
    """Under the defaults of `run`, a capture that nobody announces must equal one made without us, every time."""
    if not bench.options.stepscope or bench.options.rehearse:
        raise Skipped("needs stepscope and a GPU")
    found["without_us"] = reference = machine["reference"]
    run = [bench.options.stepscope, "run", "--listen-port", "0", "--no-history", "--"]
    engine = warmed(bench, "off", prefix=run, variables={"SGLANG_TORCH_PROFILER_DIR": "/tmp"})
    for attempt in ("first", "second", "third"):
        engine.ask("timed", "large", 1.5)
        found[attempt] = theirs = engine.ask("profile", "large", STEPS)
        require(all(theirs[key] == reference[key] for key in ("count", "copies")), f"{attempt}: events are missing")
        require(abs(theirs["total_ns"] / reference["total_ns"] - 1) < 0.1, f"{attempt}: times differ by over 10%")
        require(theirs["misplaced"] <= reference["misplaced"], f"{attempt}: kernels do not follow their launches")


def reads_graphs_while_the_engine_waits(bench, machine, found):
    """Makes and destroys large graphs one after another, as an engine does at start-up."""
    if bench.options.rehearse or machine["rocm"]:
        raise Skipped("needs an NVIDIA GPU")
    graphs, kernels = 40, 2000
    for name, mode, inspection in (("off", "off", "off"), ("not_read", "graph", "off"), ("read", "graph", "on")):
        engine = warmed(bench, mode, "small", variables={"STEPSCOPE_CUDA_GRAPH_INSPECTION": inspection})
        found[f"ms_a_graph_{name}"] = 1000 * engine.ask("make_graphs", graphs, kernels)
    snapshot = engine.settled()
    require(not snapshot["notes"], "; ".join(snapshot["notes"]))
    sizes = {sum(nodes["count"] for nodes in graph["contents"]) for graph in snapshot["graphs"] if graph["count"]}
    require(sizes >= set(range(kernels + 1, kernels + graphs + 1)), f"the graphs have {sorted(sizes)} nodes")


def survives_an_unannounced_profile(bench, machine, found):
    """Also records what such a capture loses in each mode, which is why `run` keeps out of engines that expect one."""
    for mode in ("graph", "node"):
        engine = warmed(bench, mode, interval_ms=1000)
        counts = []
        for _ in range(1 if bench.options.rehearse else 3):
            engine.request("yield")
            engine.request("resume")
            engine.ask("timed", "large", 0.1 if bench.options.rehearse else 1.5)
            counts.append(engine.ask("profile", "large", STEPS)["count"])
        before = engine.settled()
        engine.ask("steps", "large", STEPS)
        after = engine.settled()
        found[mode] = {"kernels_in_trace": counts, "of": machine["reference"]["count"], "state": after["state"]}
        require(after["state"] != "collecting" or after["records"] > before["records"], "the figures froze unnoticed")
        engine.close()


def ends_as_it_would_without_us(bench, machine, found):
    def ending(engine, how):
        if how == "fork":
            return engine.ask("fork")
        if how == "sigterm":
            engine.order("timed", "small", 30)
            time.sleep(0.3)
            engine.process.send_signal(signal.SIGTERM)
        else:
            engine.order(*{"exit": ("exit", 7), "fault": ("fault",)}[how])
        return engine.wait()

    for how in ("exit", "sigterm", "fork", "fault"):
        engines = [bench.start(mode) for mode in ("off", "graph")]
        for engine in engines:
            engine.ask("steps", "small", 3)
        engines[1].settled()
        found[how] = plain, wrapped = [ending(engine, how) for engine in engines]
        require(plain == wrapped, f"{how}: status {wrapped} in place of {plain}")
        require(how != "exit" or engines[1].latest()["final"], "no last snapshot at exit")
        for engine in engines:
            engine.close()


def overhead(bench, machine, found):
    # The modes take turns, so that a drifting clock rate affects all alike.
    engines = {mode: bench.start(mode, interval_ms=1000) for mode in ("off", "graph", "node")}
    rounds, seconds = (1, 0.1) if bench.options.rehearse else (5, 1.2)
    models = ("small",) if bench.options.rehearse else ("small", "large", "long")
    for model in models:
        for engine in engines.values():
            engine.ask("steps", model, 3)
            engine.ask("timed", model, seconds / 2)
        runs = [{mode: engine.ask("timed", model, seconds) for mode, engine in engines.items()} for _ in range(rounds)]
        for mode in ("graph", "node"):
            require(engines[mode].settled()["records"] > 0, f"{mode} mode collected nothing")
            lost = [1 - run[mode]["steps_per_s"] / run["off"]["steps_per_s"] for run in runs]
            found[f"{model}_{mode}"] = {
                "step_s": statistics.median(run["off"]["median_s"] for run in runs),
                "throughput_lost": statistics.median(lost),
                "range": [min(lost), max(lost)],
                "latency_added": statistics.median(run[mode]["median_s"] / run["off"]["median_s"] - 1 for run in runs),
            }
    found["under_1_percent_in_graph_mode"] = all(found[f"{model}_graph"]["throughput_lost"] < 0.01 for model in models)


def flushes_across_gpus(bench, machine, found):
    if machine["devices"] < 2:
        raise Skipped("needs two GPUs")
    rendezvous = bench.options.results / "rendezvous"
    rendezvous.unlink(missing_ok=True)
    shared = {"RENDEZVOUS": rendezvous.as_uri(), "NCCL_SOCKET_IFNAME": "lo"}
    ranks = [bench.start("graph", variables=shared | {"RANK": rank, "LOCAL_RANK": rank}) for rank in ("0", "1")]
    ages = []
    for _ in range(20):
        for engine in ranks:
            engine.order("steps", "collective", 500)
        for engine in ranks:
            engine.receive()
            if (snapshot := engine.latest()) and snapshot["last_delivery_ns"]:
                ages.append((snapshot["updated_ns"] - snapshot["last_delivery_ns"]) / 1e9)
    require(ages, "no records were delivered")
    found["longest_wait_for_records_s"] = max(ages)


def devices_agree_with_nvidia_smi(bench, machine, found):
    if bench.options.rehearse or not shutil.which("nvidia-smi"):
        raise Skipped("needs nvidia-smi")
    query = [
        "nvidia-smi",
        "--query-gpu=uuid,pci.bus_id,memory.total,enforced.power.limit",
        "--format=csv,noheader,nounits",
    ]
    rows = {
        row[0]: row for row in (line.split(", ") for line in subprocess.check_output(query, text=True).splitlines())
    }
    found["device"] = device = warmed(bench, "graph", "small").settled()["devices"][0]
    require(device["uuid"] in rows, "nvidia-smi knows no GPU by that UUID")
    _, bus_id, mebibytes, watts = rows[device["uuid"]]
    require(device["bus_id"] and bus_id.lower().endswith(device["bus_id"]), f"nvidia-smi has the bus id {bus_id}")
    if not bench.options.stepscope:
        raise Skipped("UUID and bus id agree; comparing NVML's figures needs --stepscope")

    port = free_port()
    engine = warmed(bench, "off", "small", prefix=[bench.options.stepscope, "run", "--listen-port", str(port), "--"])
    engine.ask("timed", "small", 4)
    metrics = read_signals(port)["metrics"]
    found["nvml"] = ours = {
        metric["name"]: metric["stats"].get("value")
        for metric in metrics
        if metric["name"].startswith("gpu_") and metric["tags"].get("device.uuid") == device["uuid"]
    }
    for name, theirs, unit in (("memory_total_bytes", mebibytes, 2**20), ("power_management_limit_watts", watts, 1)):
        if not theirs.startswith("["):  # "[N/A]"
            require(abs((ours.get(f"gpu_{name}") or 0) / unit - float(theirs)) <= 1, f"nvidia-smi has {name} {theirs}")
    require(any(metric["name"] == "cuda_graphs_nanoseconds" for metric in metrics), "/signals has no graphs")


def tells_a_long_step_from_a_hang(bench, machine, found):
    """Without the injected library a spinning kernel cannot be told from a long one, so it is only suspected."""
    cuda_only(machine)
    if not bench.options.stepscope or bench.options.rehearse:
        raise Skipped("needs stepscope and a GPU")
    for name, flags in (("injected", []), ("not_injected", ["--no-inject"])):
        ours, theirs = free_port(), free_port()
        run = [bench.options.stepscope, "run", "--no-history", "--listen-port", ours, "--metrics-port", theirs, *flags]
        command = [*run, "--", sys.executable, "-B", HERE / "stalls.py", theirs, 15]
        server = Child([*map(str, command)], bench.log, bench.deadline)
        bench.callback(server.close)
        found[name] = {server.receive(): read_signals(ours)["engine"]["progress"] for _ in range(3)}
        server.close()
    for name, spinning in (("injected", "stalled"), ("not_injected", "suspected")):
        expected = {"long_step": "long_step", "spinning": spinning, "idle": "stalled"}
        require(found[name] == expected, f"{name}: expected {expected}")


def soak(bench, machine, found, mode, model, seconds):
    cuda_only(machine)
    engine = warmed(bench, mode, model, interval_ms=1000)
    turn = 0.2 if bench.options.rehearse else 5
    engine.ask("timed", model, turn)
    first, start = engine.ask("usage"), time.monotonic()
    end = min(start + seconds, bench.deadline - 20)
    while time.monotonic() < end and (engine.latest() or {"records": 0})["records"] < SOAK_RECORDS:
        engine.ask("timed", model, turn)
    last, elapsed = engine.ask("usage"), time.monotonic() - start
    snapshot = engine.settled()
    found |= {name: snapshot[name] for name in ("records", "losses", "notes")}
    found |= {f"{name}_growth": last[name] - first[name] for name in ("host_mb", "gpu_mb")}
    found["process_cores"] = (last["cpu_s"] - first["cpu_s"]) / elapsed
    require(snapshot["state"] == "collecting", snapshot["reason"])
    require(not any(count for cause, count in snapshot["losses"].items() if cause != "late"), "records were lost")
    require(found["host_mb_growth"] < 100 and found["gpu_mb_growth"] < 100, "memory grew by over 100 MB")
    if snapshot["records"] < SOAK_RECORDS:
        raise Skipped(f"sound for {snapshot['records']:,} records; raise --soak-seconds to pass 25 million")


def lasts_in_node_mode(bench, machine, found):
    soak(bench, machine, found, "node", "nodes", bench.options.soak_seconds)


def lasts_in_graph_mode(bench, machine, found):
    soak(bench, machine, found, "graph", "replays", bench.options.soak_seconds)


def predicts_savings(bench, machine, found):
    """For each fault, triage's saving against what removing the fault gains without the profiler."""
    cuda_only(machine)
    stepscope = bench.options.stepscope
    if not stepscope or bench.options.rehearse:
        raise Skipped("needs --stepscope and a GPU")

    misses = []
    for fault in pairs.FAULTS:
        folder = bench.options.results / "pairs" / fault
        for side in ("before", "after"):
            command = [sys.executable, "-B", HERE / "pairs.py", fault, side, folder / side]
            subprocess.run(command, check=True, stderr=bench.log, timeout=90)
        found[fault] = outcome = pairs.judge(stepscope, fault, folder)
        if not outcome["agrees"]:
            misses.append(fault)
    require(not misses, f"off by over {pairs.TOLERANCE:.0%}, or not found faster: {', '.join(misses)}")


CHECKS = [
    agrees_with_torch_profiler,
    graphs_have_structures,
    saves_raw_buffers,
    reads_graphs_while_the_engine_waits,
    yields_and_resumes,
    leaves_a_users_trace_whole,
    survives_an_unannounced_profile,
    predicts_savings,
    overhead,
    ends_as_it_would_without_us,
    devices_agree_with_nvidia_smi,
    tells_a_long_step_from_a_hang,
    flushes_across_gpus,
    lasts_in_node_mode,
    lasts_in_graph_mode,
]
