"""Results and engines' request files as inputs of triage: how they are read, and which server they belong to."""

import gzip
import json
import unittest
from datetime import datetime, timezone

from evidence_test import EvidenceTest

START = int(datetime(2027, 1, 2, 10, 0, 1, tzinfo=timezone.utc).timestamp())
HEADER = (
    "id,server_id,sent_us,received_us,dispatched_us,queued_us,scheduled_us,prefilled_us,first_token_us,end_us,"
    "transfer_us,usual_gap_us,longest_gap_us,input_tokens,cached_tokens,reusable_tokens,output_tokens,preemptions,pauses_us"
)
PROMPT = "the secret prompt"


def healthy():
    """Returns each request's arrival, entry to the queue, first pass, first token and end in seconds, and its input."""
    return [(t, t + 0.002, t + 0.003, t + 0.05, t + 0.25, 32) for t in range(30)]


def behind_a_long_prompt():
    """The eleventh request's prefill takes 3.5 s, and the three that arrive meanwhile wait for it."""
    rows = healthy()
    rows[10] = (10, 10.002, 10.003, 13.5, 13.75, 3000)
    rows[11:14] = [(t, 13.5, 13.501, 13.56, 13.76, 32) for t in (11, 12, 13)]
    return rows


def at_a_limit_of_two():
    """Twenty arrive within 2 s, and each runs for 4 s."""
    starts = [4 * (i // 2) + 0.1 * (i % 2) + 0.003 for i in range(20)]
    return [(i / 10, i / 10 + 0.002, start, start + 0.05, start + 3.998, 32) for i, start in enumerate(starts)]


def result(rows, start=START, max_running=64, **fields):
    lines = [HEADER]
    for number, (sent, queued, scheduled, first, end, tokens) in enumerate(rows, 1):
        moments = ",".join(str(round((time - sent) * 1e6)) for time in (queued, scheduled, first, first, end))
        output = round((end - first) / 0.02) + 1
        lines.append(
            f"{number},r{number},{round(sent * 1e6)},500,1000,{moments},0,20000,21000,{tokens},0,0,{output},0,"
        )
    table = {"version": 1, "start_ns": start * 10**9, "max_running": max_running, "kv_tokens": 100_000, "csv": lines}
    run = {"engine": "sglang", "model": "m", "completed": len(rows), "offered_rate_missed": False}
    return json.dumps(run | fields | {"request_table": table}) + "\n"


def meta_infos(rows):
    for number, (sent, queued, scheduled, first, end, tokens) in enumerate(rows, 1):
        yield {
            "id": f"r{number}",
            "prompt_tokens": tokens,
            "cached_tokens": 0,
            "completion_tokens": round((end - first) / 0.02) + 1,
            "num_retractions": 0,
            "e2e_latency": end - sent,
            "request_received_ts": START + sent,
            "api_server_dispatch_finish_ts": START + sent + 0.001,
            "before_queue": queued - sent,
            "forward_entry_time": START + scheduled,
            "prefill_finished_time": START + first,
            "prefill_latency": first - scheduled,
            "first_token_latency": first - sent,
        }


def exported(rows):
    parameters = json.dumps({"text": PROMPT, "id": "not this"})
    return [json.dumps({"request_parameters": parameters} | info) + "\n" for info in meta_infos(rows)]


def events(rows):
    event = {"timestamp": "2027-01-02T10:00:30.5", "event": "request.finished", "obj": {"text": PROMPT}}
    return [
        f"[2027-01-02 10:00:30] {json.dumps(event | {'out': {'text': PROMPT, 'meta_info': info}})}\n"
        for info in meta_infos(rows)
    ]


def log(hour="10:00", running=1, waiting=0, limit=64):
    settings = f"model_path='m', tp_size=1, dp_size=1, max_running_requests={limit}"
    lines = [f"[2027-01-02 {hour}:00] server_args=ServerArgs({settings})\n"]
    for second in range(1, 40):
        lines.append(
            f"[2027-01-02 {hour}:{second:02} TP0] Decode batch, #running-req: {running}, #token: 200, "
            f"token usage: 0.01, cuda graph: True, gen throughput (token/s): {40 * running}.00, #queue-req: {waiting}\n"
        )
    return "".join(lines)


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


class Results(EvidenceTest):
    def test_a_result_names_the_cause_and_the_culprit_in_every_format(self):
        self.write({"r.jsonl": result(behind_a_long_prompt())})
        report = self.report("r.jsonl")
        requests = report["requests"]
        self.assertEqual([(each["kind"], each["requests"]) for each in report["findings"]], [("long_prefill", 3)])
        self.assertEqual(requests["count"], 30)
        self.assertEqual([(row["id"], row["input_tokens"]) for row in requests["culprits"]], [("11", 3000)])
        for row in requests["slowest"]:
            self.assertEqual(sum(part["ns"] for part in row["parts"]), row["e2e_ns"])
        self.assertEqual(report["servers"][0]["requests"], requests)
        for form in "text", "markdown":
            text = " ".join(self.shell(f"$S triage r.jsonl --format {form}").split())
            self.assertIn(requests["verdict"], text)
            self.assertIn("3 requests harmed", text)

    def test_a_healthy_result_has_no_finding(self):
        self.write({"r.jsonl": result(healthy())})
        report = self.report("r.jsonl")
        self.assertEqual((kinds(report), report["summary"]), ([], "No limit shows in this server's requests."))

    def test_a_result_reads_the_same_in_every_form(self):
        text = result(behind_a_long_prompt())
        pretty = json.dumps(json.loads(text), indent=2, sort_keys=True)
        self.write({"r.jsonl": text, "r.gz": text, "wide": text.encode("utf-16"), "pretty": pretty})
        self.write({"twice/a.jsonl": text, "twice/b.jsonl": text})
        self.shell("tar czf r.tgz r.jsonl")
        expected = self.report("r.jsonl")["requests"]
        for path in "r.gz", "wide", "pretty", "r.tgz", "twice", "- <r.gz", "<(cat r.jsonl)":
            self.assertEqual(self.report(path)["requests"] | {"server": "r.jsonl"}, expected, path)

    def test_a_cut_result_gives_the_requests_before_the_cut(self):
        text = result(healthy())
        self.write({"r.jsonl": text[: text.index('"21,') + 9]})
        report = self.report("r.jsonl")
        self.assertEqual((report["requests"]["count"], codes(report)), (20, ["truncated"]))
        self.shell("$S triage --strict r.jsonl", status=2)

    def test_a_result_that_cannot_be_used_says_what_to_do(self):
        cases = {
            "stepscope bench --output-file": '{"completed": 4, "output_throughput": 10.0}',
            "Upgrade": result(healthy()).replace('"version": 1', '"version": 2'),
            "row 3 is not valid": result(healthy()).replace('"3,r3,', '"3,r3,x'),
        }
        for message, text in cases.items():
            self.write({"r.jsonl": text})
            self.assertIn(message, " ".join(self.shell("$S triage r.jsonl", status=2).split()))

    def test_the_lists_of_a_detailed_result_are_read(self):
        rows = healthy()
        lists = {"start_times": [5000 + row[0] for row in rows], "ttfts": [0.05] * 30, "itls": [[0.02] * 10] * 30}
        self.write({"r.json": json.dumps({"completed": 30, "input_lens": [32] * 30} | lists)})
        requests = self.report("r.json")["requests"]
        self.assertEqual((requests["count"], requests["p99_ttft_ns"]), (30, 50_000_000))

    def test_a_sweep_is_one_server_whose_worst_run_is_explained(self):
        loads = healthy(), behind_a_long_prompt(), behind_a_long_prompt()[5:], healthy()
        runs = [result(rows, START + 60 * i, request_rate=i + 1) for i, rows in enumerate(loads)]
        self.write({"r.jsonl": "".join(runs)})
        report = self.report("r.jsonl")
        self.assertEqual((len(report["servers"]), kinds(report)), (1, ["long_prefill"]))
        limits = [run["limit"] for run in report["requests"]["runs"]]
        self.assertEqual(limits, [None, "long_prefill", "long_prefill", None])
        self.assertEqual(report["requests"]["run"], "run 3 (rate 3)")

    def test_runs_against_other_limits_are_other_servers(self):
        self.write({"r.jsonl": result(at_a_limit_of_two(), max_running=2) + result(healthy(), START + 600)})
        report = self.report("r.jsonl")
        self.assertEqual([server["name"] for server in report["servers"]], ["r.jsonl", "r.jsonl (2)"])
        self.assertEqual(
            [(each["kind"], each["server"]) for each in report["findings"]], [("request_limit", "r.jsonl")]
        )

    def test_a_profiled_run_gives_no_finding(self):
        profiled = result(behind_a_long_prompt(), START + 60, profiled=True)
        self.write({"alone.jsonl": profiled, "both.jsonl": result(healthy()) + profiled})
        for path in "alone.jsonl", "both.jsonl":
            self.assertEqual(kinds(self.report(path)), [], path)
            self.assertIn("under a profiler", " ".join(self.shell(f"$S triage {path}").split()))

    def test_a_result_and_its_log_give_one_finding_for_a_cause(self):
        # The second log is from a machine in India.
        for hour in "10:00", "15:30":
            self.write({"a/r.jsonl": result(at_a_limit_of_two(), max_running=2), "a/s.log": log(hour, 2, 9, limit=2)})
            self.assertEqual(kinds(self.report("a/s.log")), ["request_limit"])
            self.assertEqual(self.sources("a"), {"s.log": ["s.log", "r.jsonl"]})
            (finding,) = self.report("a")["findings"]
            self.assertEqual((finding["kind"], finding["requests"]), ("request_limit", 18))

    def test_a_log_of_another_time_or_launch_is_not_joined(self):
        for other in log("10:07"), log(limit=8):
            self.write({"a/r.jsonl": result(healthy()), "a/s.log": other})
            self.assertEqual(self.sources("a"), {"r.jsonl": ["r.jsonl"], "s.log": ["s.log"]})
            self.assertEqual(codes(self.report("a")), ["unmatched_requests"])


class SglangFiles(EvidenceTest):
    def test_every_form_names_the_culprit_and_keeps_no_text(self):
        lines, logged = exported(behind_a_long_prompt()), events(behind_a_long_prompt())
        self.write(
            {
                "metrics": "".join(lines),
                "hours/sglang-request-metrics-20270102_09.log.gz": "".join(lines[:11]),
                "hours/sglang-request-metrics-20270102_10.log": "".join(lines[11:]),
                "events/host_0.log.2027-01-02_09": "".join(logged[:11]),
                "events/host_0.log": "".join(logged[11:]),
                "server.log": log() + "".join(logged),
                "docker.log": "".join(json.dumps({"log": line, "stream": "stderr"}) + "\n" for line in logged),
                "all/server.log": log() + "".join(logged),
                "all/files/sglang-request-metrics-20270102_10.log": "".join(lines),
            }
        )
        for path in "metrics", "hours", "events", "server.log", "docker.log", "all", "- <metrics":
            report = self.report(path)
            self.assertEqual((len(report["servers"]), kinds(report), codes(report)), (1, ["long_prefill"], []), path)
            self.assertEqual((report["requests"]["count"], report["requests"]["runs"]), (30, []), path)
            self.assertEqual([row["id"] for row in report["requests"]["culprits"]], ["r11"], path)
            self.assertNotIn(PROMPT, json.dumps(report) + self.shell(f"$S triage {path} --min-share 0"))

    def test_records_and_the_result_that_has_their_ids_are_one_server(self):
        self.write(
            {"a/metrics": "".join(exported(behind_a_long_prompt())), "a/r.jsonl": result(behind_a_long_prompt())}
        )
        report = self.report("a")
        self.assertEqual((len(report["servers"]), kinds(report)), (1, ["long_prefill"]))
        self.assertEqual(report["requests"]["run"], "r.jsonl")

    def test_a_file_may_be_cut_at_either_end(self):
        text = "".join(exported(healthy()))
        self.write({"cut": text[40:-40], "short": gzip.compress(text.encode())[:-100]})
        report = self.report("cut")
        self.assertEqual((report["requests"]["count"], codes(report)), (28, ["damaged_requests"]))
        self.assertIn("truncated", codes(self.report("short")))

    def test_records_without_times_ask_for_the_flag(self):
        self.write({"metrics": '{"request_parameters": "{}", "id": "a", "e2e_latency": 0.5}\n'})
        self.assertIn("--enable-metrics", self.shell("$S triage metrics", status=2))


if __name__ == "__main__":
    unittest.main()
