"""Captures of Nsight Systems, rocprofv3 and RPD: real files, and small ones that are written here."""

import contextlib
import csv
import gzip
import json
import os
import random
import shutil
import sqlite3
import unittest
from pathlib import Path

from files_test import FilesTest

DATA = Path(os.environ.get("STEPSCOPE_DATA", Path(__file__).parents[3] / "shared/data")).resolve() / "captures"
needs_data = unittest.skipUnless(
    DATA.is_dir() or os.environ.get("STEPSCOPE_REQUIRE_DATA"), f"needs the public data in {DATA}; set STEPSCOPE_DATA"
)
SECRET = "hf_0123456789secret"


def write_tables(path, tables):
    """Each table is a list of rows with the same keys."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for name, rows in tables.items():
            columns = ",".join(f'"{column}"' for column in rows[0])
            database.execute(f"CREATE TABLE {name}({columns})")
            places = ",".join("?" * len(rows[0]))
            database.executemany(f"INSERT INTO {name} VALUES ({places})", [[*row.values()] for row in rows])


def nsight_tables(traces):
    """What Nsight Systems would have recorded of the run that these torch traces are of."""
    strings, tables = {}, {}

    def add(table, **row):
        tables.setdefault(table, []).append(row)

    for trace in traces:
        events = [event for event in trace["traceEvents"] if event["ph"] == "X"]
        pid = next(event["pid"] for event in events if event["cat"] == "cuda_runtime")
        for event in events:
            kind, args, start = event["cat"], event.get("args", {}), round(event["ts"] * 1000)
            row = {"start": start, "end": start + round(event["dur"] * 1000)}
            name = strings.setdefault(event["name"], len(strings))
            if kind in ("kernel", "gpu_memcpy", "gpu_memset"):
                row |= {"deviceId": args["device"], "streamId": args["stream"], "globalPid": pid << 24}
                row["correlationId"] = args["correlation"]
            elif isinstance(event["tid"], int):
                row["globalTid"] = pid << 24 | event["tid"]
            if kind == "kernel":
                add("CUPTI_ACTIVITY_KIND_KERNEL", **row, demangledName=name)
            elif kind == "gpu_memcpy":
                kinds = {"HtoD": (1, 1, 2), "DtoH": (2, 2, 1), "DtoD": (8, 2, 2)}[event["name"].split()[1]]
                row |= zip(("copyKind", "srcKind", "dstKind"), kinds, strict=True)
                add("CUPTI_ACTIVITY_KIND_MEMCPY", **row, bytes=args["bytes"])
            elif kind == "gpu_memset":
                add("CUPTI_ACTIVITY_KIND_MEMSET", **row, bytes=args["bytes"])
            elif kind in ("cuda_runtime", "cuda_driver"):
                add("CUPTI_ACTIVITY_KIND_RUNTIME", **row, nameId=name, correlationId=args["correlation"])
            elif kind in ("user_annotation", "cpu_op"):
                text = event["name"] + (", op_id = 1" if kind == "cpu_op" else "")
                add("NVTX_EVENTS", **row, eventType=59, text=text)
    for gpu in traces[0]["deviceProperties"]:
        add("TARGET_INFO_GPU", id=gpu["id"], name=gpu["name"], computeMajor=9, computeMinor=0, smCount=gpu["numSms"])
    for name, value in ("COMMAND", "/usr/bin/vllm"), ("ARGUMENT_0", "serve"), ("ARGUMENT_1", f"--api-key={SECRET}"):
        add("META_DATA_CAPTURE", name=f"PROCESS_0:{name}", value=value)
    add("META_DATA_CAPTURE", name="PROCESS_0:ENVIRONMENT_VARIABLE", value=f"HF_TOKEN={SECRET}")
    strings[f"HF_TOKEN={SECRET}"] = len(strings)
    return tables | {"StringIds": [{"id": number, "value": text} for text, number in strings.items()]}


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


class Nsight(FilesTest):
    def setUp(self):
        super().setUp()
        self.contents = [json.loads(gzip.decompress(path.read_bytes())) for path in self.traces]
        self.tables = nsight_tables(self.contents)

    def write(self, name="a.sqlite"):
        write_tables(self.home / name, self.tables)
        return self.home / name

    def test_a_run_gives_the_budget_and_findings_of_its_torch_traces(self):
        (self.home / "torch").mkdir()
        for path, content in zip(self.traces, self.contents, strict=True):
            # Only torch records stacks and shapes.
            events = [event for event in content["traceEvents"] if event.get("cat") != "python_function"]
            events = [event | {"args": {}} if event.get("cat") == "cpu_op" else event for event in events]
            (self.home / "torch" / path.stem).write_text(json.dumps(content | {"traceEvents": events}))
        torch, nsight = self.report("torch"), self.report(self.write())
        self.assertEqual([(trace["rank"], trace["engine"]) for trace in nsight["traces"]], [(0, "vllm"), (1, "vllm")])

        def summary(report):
            stages = [stage for trace in report["traces"] for stage in trace["stages"]]
            budgets = [(stage["stage"], stage["steps"], stage["period_ns"], stage["budget"]) for stage in stages]
            return budgets, [(finding["title"], finding["saving_ns"]) for finding in report["findings"]]

        self.assertTrue(torch["findings"])
        self.assertEqual(summary(nsight), summary(torch))
        self.assertNotIn("with_stack", json.dumps(nsight))

    def test_it_is_known_by_content_and_packed_and_in_a_folder(self):
        stages = self.stages(self.write())
        self.shell("cp a.sqlite trace.json; mkdir folder; gzip <a.sqlite >folder/b.sqlite.gz")
        for path in "trace.json", "folder":
            self.assertEqual(self.stages(path), stages)
        self.assertIn("comes through a pipe", self.shell("cat a.sqlite | $S triage /dev/stdin", status=2))

    def test_nothing_private_leaves_it_and_nothing_is_left_beside_it(self):
        (self.home / "in").mkdir()
        path = self.write("in/a.sqlite")
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode = WAL")
        before = path.read_bytes()
        self.shell("mkdir out; $S triage in -o out/a.html; $S explain in -o out/b.json; $S diff in in -o out/c.md")
        self.shell("$S export in -o out/d.sqlite; $S export in -o out/e.json")
        self.assertEqual([SECRET.encode() in out.read_bytes() for out in (self.home / "out").iterdir()], [False] * 5)
        self.assertEqual((list(path.parent.iterdir()), path.read_bytes()), ([path], before))
        self.assertEqual(self.report("out/e.json")["traces"][0]["gpu"], self.report("in")["traces"][0]["gpu"])

    def test_a_view_or_a_computed_column_does_not_run(self):
        del self.tables["NVTX_EVENTS"]
        with contextlib.closing(sqlite3.connect(self.write())) as database:
            database.executescript("""
                CREATE VIEW NVTX_EVENTS AS
                  WITH RECURSIVE endless(start) AS (SELECT 1 UNION ALL SELECT start + 1 FROM endless)
                  SELECT start, start + 1 AS end, 1 AS globalTid, 59 AS eventType, 'x' AS text FROM endless;
                ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL ADD shortName AS (hex(zeroblob(400000000)));""")
        self.assertEqual(self.report("a.sqlite")["traces"][0]["step_source"], "graph_launches")

    def test_lost_kernels_are_no_idle_time(self):
        kernels = self.tables["CUPTI_ACTIVITY_KIND_KERNEL"]
        del kernels[20:120]
        notice = "Number of incomplete CUPTI events dropped: 100."
        self.tables["DIAGNOSTIC_EVENT"] = [{"text": notice, "globalPid": kernels[0]["globalPid"]}]
        report = self.report(self.write())
        self.assertEqual(codes(report), ["gpu_events_missing"])
        self.assertRegex(report["warnings"][0]["message"], "dropped 100 events.*nsys profile")
        self.assertIn("unrecorded", [part["part"] for part in report["traces"][0]["stages"][0]["budget"] if part["ns"]])

    def test_damage_is_named(self):
        whole = self.write().read_bytes()
        (self.home / "cut.sqlite").write_bytes(whole[: len(whole) // 2])
        self.assertRegex(self.shell("$S triage cut.sqlite", status=2), "cut.sqlite.*malformed.*export it again")
        self.tables["CUPTI_ACTIVITY_KIND_KERNEL"] = [{"start": 1}]
        self.assertIn("has no column end", self.shell(f"$S triage {self.write('b.sqlite')}", status=2))
        write_tables(self.home / "other.db", {"people": [{"name": "x"}]})
        self.assertIn("SQLite database", self.shell("$S triage other.db", status=2))

    def test_random_damage_is_read_or_refused(self):
        whole, chance = self.write().read_bytes(), random.Random(1)
        for _ in range(25):
            content = bytearray(whole)
            for _ in range(chance.choice([1, 30, 300])):
                content[chance.randrange(16, len(content))] = chance.randrange(256)
            (self.home / "b.sqlite").write_bytes(content)
            self.assertIn(self.shell("$S triage b.sqlite >/dev/null; echo $?"), ("0\n", "2\n"))

    def test_a_report_without_nsys_says_what_to_run(self):
        (self.home / "my run.nsys-rep").write_text("NVIDIA Tegra Profiler Report 1")
        said = self.shell("PATH=/nowhere $S triage 'my run.nsys-rep'", status=2)
        self.assertIn("nsys export --type sqlite -o 'my run.sqlite' 'my run.nsys-rep'", said)


class Amd(FilesTest):
    @staticmethod
    def rocpd(pid, gpu, schema):
        def event(number, start, end, **own):
            if schema == 3:
                return {"start": start, "end": end, "event_id": number, **track, **own}
            times.extend({"id": time, "value": time} for time in (start, end))
            return {"start_id": start, "end_id": end, "event_id": number, "track_id": 1, **own}

        times, track = [], {"pid": pid, "tid": pid, "agent_id": 7, "queue_id": 1, "stream_id": 1}
        names = ["hipLaunchKernel", "HIP_RUNTIME_API_EXT", "MARKER_CORE_RANGE_API", "MEMORY_COPY_HOST_TO_DEVICE"]
        marker = json.dumps({"message": "step[DECODE bs=4]"})
        events = [(1, 1, 5, "{}"), (2, 0, 5, "{}"), (3, 2, 4, marker), (4, 0, 6, "{}")]
        tables = {
            "string": [{"id": number, "string": name} for number, name in enumerate(names)],
            "info_agent": [{"id": 7, "type": "GPU", "type_index": gpu, "product_name": "AMD Instinct MI300X"}],
            "info_kernel_symbol": [{"id": 1, "display_name": "paged_attention_ll4mi_reduce_kernel"}],
            "event": [dict(zip(("id", "category_id", "stack_id", "extdata"), row, strict=True)) for row in events],
            "kernel_dispatch": [event(2, 3000, 9000, kernel_id=1)],
            "memory_copy": [event(4, 9500, 9900, name_id=3, dst_agent_id=7, size=8)],
            "region": [event(1, 2000, 2500, name_id=0), event(3, 1000, 2900, name_id=2)],
        }
        if schema == 4:
            categories = [{"id": number, "name": name} for number, name in enumerate(names)]
            tables |= {"timestamp": times, "track": [{"id": 1, **track}], "info_category": categories}
        return {f"rocpd_{name}_{pid:x}": rows for name, rows in tables.items()}

    def test_a_folder_of_databases_is_a_run_with_ranks(self):
        for schema in 3, 4:
            folder = self.home / f"schema{schema}/host"
            folder.mkdir(parents=True)
            for pid, gpu in (100, 1), (99, 0):
                write_tables(folder / f"{pid}_results.db", self.rocpd(pid, gpu, schema))
            traces = self.report(folder.parent)["traces"]
            self.assertEqual(
                [(trace["rank"], Path(trace["path"]).name) for trace in traces],
                [(0, "99_results.db"), (1, "100_results.db")],
            )
            for trace in traces:
                self.assertEqual((trace["engine"], trace["gpu"]["total_ns"]), ("sglang", 6400))
                self.assertEqual((trace["stages"][0]["stage"], trace["stages"][0]["steps"]), ("decode", 1))

    def test_csv_as_a_spreadsheet_saves_it(self):
        rows = [
            ["Agent_Id", "Queue_Id", "Thread_Id", "Kernel_Name", "Correlation_Id", "Start_Timestamp", "End_Timestamp"]
        ]
        rows += [["Agent 2", 1, 5, "gemm<1, 2>(int, int)", at, at * 10**6, at * 10**6 + 500] for at in (1, 2, 3)]
        for encoding in "utf-8", "utf-8-sig", "utf-16":
            with (self.home / "a_kernel_trace.csv").open("w", encoding=encoding, newline="") as out:
                csv.writer(out, quoting=csv.QUOTE_ALL if encoding == "utf-8" else csv.QUOTE_MINIMAL).writerows(rows)
            self.assertEqual(self.report("a_kernel_trace.csv")["traces"][0]["gpu"]["total_ns"], 1500)
        text = " ".join(self.shell("$S triage a_kernel_trace.csv").split())
        self.assertIn("1.50 us of 2.00 ms", text)
        self.assertRegex(text, "The file has no launches.*rocprofv3 --runtime-trace")


@needs_data
class RealFiles(FilesTest):
    def test_totals(self):
        expected = {}
        for row in csv.DictReader((DATA / "expected.tsv").read_text().splitlines(), delimiter="\t"):
            events, total = int(row["events"]) + int(row["graphs"]), int(row["total_ns"]) + int(row["graph_ns"])
            expected.setdefault(row["trace"], []).append((events, total, int(row["busy_with_graphs_ns"])))
        for name, ranks in expected.items():
            found = [trace["gpu"] for trace in self.report(DATA / name)["traces"]]
            self.assertEqual([(gpu["events"], gpu["total_ns"], gpu["busy_ns"]) for gpu in found], ranks, name)
        for name, totals in (
            ("rocprofv3_results.json.gz", (43915, 4441741378)),
            ("llamacpp_decode_kernel_trace.csv", (144, 1857381)),
        ):
            gpu = self.report(DATA / "amd" / name)["traces"][0]["gpu"]
            self.assertEqual((gpu["events"], gpu["total_ns"]), totals)

    def test_vllm_with_whole_graphs(self):
        report = self.report(DATA / "nsys/vllm_h100.sqlite")
        (trace,) = report["traces"]
        self.assertEqual((trace["engine"], codes(report)), ("vllm", ["graphs_not_expanded"]))
        self.assertRegex(report["warnings"][0]["message"], "67.8%.*--cuda-graph-trace=node")
        steps = {stage["stage"]: stage["steps"] for stage in trace["stages"]}
        self.assertEqual(steps, {"prefill": 1, "mixed": 15, "decode": 208})
        self.assertIn(("decode_graphs", "on"), [(setting["name"], setting["state"]) for setting in trace["setup"]])
        self.assertNotRegex(json.dumps(report), "enforce-eager|mapping-input|with_stack")

    def test_loading_the_model_makes_no_stage(self):
        stages = self.stages(DATA / "nsys/llamacpp_prefill.sqlite")[0]
        self.assertNotIn("decode", [stage["stage"] for stage in stages])

    def test_the_catalogue_knows_their_kernels(self):
        names = "nsys/vllm_h100* nsys/llamacpp_* nsys/two_gpus* amd/vllm_* amd/llamacpp*kernel* amd/rocprofv3*"
        for path in (path for name in names.split() for path in DATA.glob(name)):
            stages = self.report(f"--min-share 0 {path}")["traces"][0]["stages"]
            kernels = [
                row
                for stage in stages
                for row in stage["kernels"]
                if not row["name"].startswith(("Memcpy", "CUDA graph"))
            ]
            other = sum(row["total_ns"] for row in kernels if row["category"] == "other")
            self.assertLess(other / sum(row["total_ns"] for row in kernels), 0.03, path)

    def test_every_command_takes_each(self):
        for path in sorted(path for path in DATA.glob("*/*") if "hip_api" not in path.name):
            shutil.rmtree(self.home / "out", ignore_errors=True)
            self.shell(f"mkdir out; $S explain {path} -o out/a.html && $S export {path} -o out/b.json")
            self.assertNotRegex((self.home / "out/a.html").read_text(), "LD_LIBRARY_PATH|with_stack on|record_shapes")
        self.assertIn("Decode", self.shell(f"$S diff {DATA}/amd/vllm_rocm.rpd.gz {DATA}/nsys/vllm_h100.sqlite"))


if __name__ == "__main__":
    unittest.main()
