"""Our output against the real consumers: Prometheus, promtool and OpenTelemetry's protobuf definitions.

.ci/checks/50-monitoring installs them and runs this.
"""

import json
import os
import re
import subprocess
import urllib.parse

from endpoint_test import CUDA, ONE_STEP, STANDIN
from harness import PATIENCE, ROOT, WrapperTest, free_port, get, stats, until
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_ERROR
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

PAGE = r"""# HELP e:wait_seconds A \\ in the help.
# TYPE e:wait_seconds histogram
e:wait_seconds_bucket{model="a\"b\\c\nd",le="0.5"} 6
e:wait_seconds_bucket{model="a\"b\\c\nd",le="+Inf"} 10
e:wait_seconds_sum{model="a\"b\\c\nd"} 7.5
e:wait_seconds_count{model="a\"b\\c\nd"} 10
# TYPE e:size_bytes summary
e:size_bytes_sum 8
e:size_bytes_count 2
# TYPE e:tokens_total counter
e:tokens_total 70
e:queue 0
"""
REAL_PAGE = ROOT / os.environ.get("STEPSCOPE_DATA", "../shared/data") / "server/vllm_metrics.txt"

# Names are the engines' and Graphsignal's, which dashboards know. promtool would prefer others.
ABOUT_NAMES = re.compile(r"should not contain ':'|use base unit \"seconds\"|^vllm:iteration_tokens_total ")


def attributes(message):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes}


class Fleet(WrapperTest):
    def start(self, *flags, env=None):
        site = self.site(PAGE + (REAL_PAGE.read_text() if REAL_PAGE.exists() else ""))
        run = self.wrap([STANDIN], "--metrics-port", site.port, *flags, env=env)
        if CUDA:
            run.stdin.write(f"cuda {CUDA}\ninit{ONE_STEP}".encode())
        return run

    def decode(self, request, kind):
        self.assertEqual(request[1].get_all("Content-Type"), ["application/x-protobuf"])
        message = kind.FromString(request[2])
        size = message.ByteSize()
        message.DiscardUnknownFields()
        self.assertEqual(message.ByteSize(), size, "the payload has fields that OTLP does not define")
        return message

    def test_promtool_finds_nothing_but_the_names_that_we_keep(self):
        run = self.start()
        run.await_signals(lambda s: stats(s, "e:queue") and (not CUDA or stats(s, "cuda_memcpy_bytes")))
        result = subprocess.run(
            ["promtool", "check", "metrics"], input=get(run.url + "/metrics"), capture_output=True, text=True
        )
        self.assertIn(result.returncode, (0, 3), result.stderr)  # 1 would be a page that does not parse.
        self.assertEqual([line for line in result.stderr.splitlines() if not ABOUT_NAMES.search(line)], [])

    def test_prometheus_scrapes_with_the_token(self):
        run = self.start(env={"STEPSCOPE_LISTEN_TOKEN": "a-test-token"})
        job = {"job_name": "s", "scrape_interval": "1s", "authorization": {"credentials": "a-test-token"}}
        job["static_configs"] = [{"targets": [run.url.removeprefix("http://")]}]
        (self.folder / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
        address = f"127.0.0.1:{free_port()}"
        flags = [
            "--config.file=config.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
            "--log.level=error",
        ]
        server = self.stack.enter_context(subprocess.Popen(["prometheus", *flags], cwd=self.folder))
        self.stack.callback(server.terminate)

        def query(text):
            url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': text})}"
            return float(until(lambda: json.loads(get(url))["data"]["result"])[0]["value"][1])

        self.assertEqual(query("e:tokens_total"), 70)
        self.assertEqual(query(r'histogram_quantile(0.3, e:wait_seconds_bucket{model="a\"b\\c\nd"})'), 0.25)
        self.assertEqual(query('workload_errors_total{class="gpu_oom"}'), 0)
        if CUDA:
            self.assertEqual(query('sum(cuda_kernels_nanoseconds_total{category="norm"})'), 1000)

    def test_otlp_is_what_opentelemetry_defines_and_errors_wait_out_an_outage(self):
        collector = self.site()
        collector.status = 503
        environment = {"OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20a-test-key", "STEPSCOPE_TAG_TEAM": "ads"}
        run = self.start("--otlp-endpoint", collector.url, "--otlp-interval", "200ms", env=environment)
        run.stdin.write(b"say ERROR:root:it broke\n")
        until(lambda: any(path == "/v1/logs" for path, *_ in collector.requests))
        run.await_signals(lambda s: stats(s, "e:queue") and any("503" in (one["reason"] or "") for one in s["sources"]))
        collector.status = 200
        run.communicate(b"exit 4\n", PATIENCE)

        taken = [request for request in collector.requests if request[3] == 200]
        self.assertEqual(taken[0][1]["Authorization"], "Bearer a-test-key")
        batches = [self.decode(request, ExportLogsServiceRequest) for request in taken if request[0] == "/v1/logs"]
        records = [record for batch in batches for record in batch.resource_logs[0].scope_logs[0].log_records]
        errors = ["it broke", "The engine exited with status 4"]
        incident = ["The engine crashed. it broke", "Ended: The engine crashed"]
        self.assertEqual([record.body.string_value for record in records], errors + incident)
        self.assertEqual(
            [attributes(record)["event.name"] for record in records[2:]],
            ["stepscope.incident.start", "stepscope.incident.end"],
        )
        self.assertEqual(records[0].severity_number, SEVERITY_NUMBER_ERROR)
        self.assertEqual(attributes(records[0])["stepscope.occurrences"], 1)

        (last,) = self.decode(taken[-1], ExportMetricsServiceRequest).resource_metrics
        self.assertEqual(attributes(last.resource)["team"], "ads")
        metrics = {metric.name: metric for metric in last.scope_metrics[0].metrics}
        tokens = metrics["e:tokens_total"].sum
        self.assertEqual(
            (tokens.is_monotonic, tokens.aggregation_temporality), (True, AGGREGATION_TEMPORALITY_CUMULATIVE)
        )
        self.assertEqual(tokens.data_points[0].as_double, 70)
        self.assertEqual(metrics["e:queue"].gauge.data_points[0].WhichOneof("value"), "as_double")
        (wait,) = metrics["e:wait_seconds"].histogram.data_points
        self.assertEqual((wait.count, wait.sum, wait.explicit_bounds, wait.bucket_counts), (10, 7.5, [0.5], [6, 4]))
        self.assertEqual(attributes(wait), {"model": 'a"b\\c\nd'})
        self.assertLess(wait.start_time_unix_nano, wait.time_unix_nano)
        if CUDA:
            self.assertEqual(attributes(metrics["cuda_kernels_nanoseconds"].sum.data_points[0])["category"], "norm")
