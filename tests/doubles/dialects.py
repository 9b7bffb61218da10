"""How each engine's timing, profiler routes and files differ. `start` and `stop` return a status and a body."""

import threading
import time

STARTED = (200, "Start profiling.\n")
STOPPED = (200, "Stop profiling. This will take some time.\n")


def prefix_of(profiler, separator):
    prefix = profiler.request.get("profile_prefix")
    return prefix + separator if prefix else ""


def milliseconds(times, begin, end):
    return 1000 * (times[end] - times[begin])


class Sglang:
    owned_by = "sglang"
    routes = ("/generate", "/v1/completions", "/v1/chat/completions", "/flush_cache")
    token_id_routes = ("/generate", "/v1/completions")
    stages = {None: "", "prefill": "-EXTEND", "decode": "-DECODE"}

    def __init__(self, options):
        self.options = options

    def pages(self):
        options = self.options
        info = {"model_path": "tiny", "tp_size": options.tp, "version": options.engine_version}
        info |= {"api_key": options.api_key, "admin_api_key": options.admin_api_key, "disable_radix_cache": False}
        info |= {"max_running_requests": options.max_running_requests, "stream_interval": 1}
        info |= {"enable_mixed_chunk": False, "shortest_prefill_aging_factor": 0.0}
        return {"/health": "", "/server_info": info}

    def meta_info(self, times):
        """Returns the timing in the last event of /generate."""
        if not self.options.enable_metrics or self.owned_by != "sglang":
            return {}
        return {
            "num_retractions": 0,
            "request_received_ts": times["received"],
            "api_server_dispatch_finish_ts": times["dispatched"],
            "forward_entry_time": times["scheduled"],
            "prefill_finished_time": times["prefilled"],
            "request_finished_ts": times["finished"],
            "before_queue": times["queued"] - times["received"],
            "queue_time": times["scheduled"] - times["queued"],
            "first_token_latency": times["answered"] - times["received"],
        }

    def metrics(self, times):
        """Returns the timing that goes beside `usage`."""
        return {}

    def after_stream(self, times, headers):
        """Returns an event that follows [DONE], if there is one."""

    def file_name(self, profiler, rank, stage):
        return f"{prefix_of(profiler, '-')}{profiler.id}-TP-{rank}{self.stages[stage]}.trace.json.gz"

    def start(self, profiler, body):
        if profiler.steps is not None:
            return 500, "Internal Server Error"
        if self.options.engine_version == "0.5.15" and "num_steps" in body:
            body["num_steps"] -= 1
        profiler.start(body)
        return STARTED

    def stop(self, profiler):
        return STOPPED if profiler.stop() else (500, "Internal Server Error")


class Vllm(Sglang):
    owned_by = "vllm"
    routes = ("/v1/completions", "/v1/chat/completions")
    active = False

    def pages(self):
        return {"/health": "", "/version": {"version": self.options.engine_version}}

    def metrics(self, times):
        if not self.options.enable_per_request_metrics or "finished" not in times:
            return {}
        return {
            "metrics": {
                "queue_time_ms": milliseconds(times, "queued", "scheduled"),
                "time_to_first_token_ms": milliseconds(times, "scheduled", "prefilled"),
                "generation_time_ms": milliseconds(times, "prefilled", "finished"),
            }
        }

    def file_name(self, profiler, rank, stage):
        worker = f"{prefix_of(profiler, '_')}dp0_pp0_tp{rank}_pcp0_dcp0_ep{rank}_rank{rank}"
        return f"{worker}.{time.time_ns()}.pt.trace.json.gz"

    def start(self, profiler, body):
        config = self.options.profiler_config
        if not config:
            return 404, {"detail": "Not Found"}
        if self.active:
            return 409, {"error": {"message": "Profiling is already active"}}
        self.active = True
        if config["profiler"] == "cuda":
            return 200, ""
        if self.options.engine_version != "0.12.0":  # That one ignores the body.
            config = config | body
        request = {"output_dir": config["torch_profiler_dir"], "profile_prefix": config.get("profile_prefix")}
        profiler.start(request | {"num_steps": config.get("max_iterations")})
        return 200, ""

    def stop(self, profiler):
        config = self.options.profiler_config
        if not config:
            return 404, {"detail": "Not Found"}
        profiler.stop()
        if self.active and config["profiler"] == "torch" and not config.get("ignore_frontend"):
            with open(f"{config['torch_profiler_dir']}/h_1.async_llm.{time.time_ns()}.pt.trace.json", "w") as file:
                file.write('{"traceEvents": []}')
        self.active = False
        return 200, ""


class Trtllm(Vllm):
    owned_by = "tensorrt_llm"

    def after_stream(self, times, headers):
        if not self.options.return_perf_metrics or headers.get("X-TRTLLM-return-metrics") != "1":
            return None
        ends = {"queue": "scheduled", "ttft": "prefilled", "e2e": "finished"}
        spans = [f"server_{name};dur={milliseconds(times, 'dispatched', end):.6f}" for name, end in ends.items()]
        return {"Server-Timing": ", ".join(spans)}

    def file_name(self, profiler, rank, stage):
        return f"trtllm-trace-{profiler.id.replace('.', '-')}-rank-{rank}.json"

    def start(self, profiler, body):
        if extra := set(body) - {"output_dir", "num_steps", "start_step", "activities"}:
            return 400, {"object": "error", "message": f"Extra inputs are not permitted: {extra}"}
        if profiler.request:
            return 409, {"success": False, "message": "Profiling is already active"}
        profiler.start(body)
        return 200, {"message": "Profiling started"}

    def stop(self, profiler):
        profiler.stop()
        return 200, {"message": "Profiling stopped"}


class Tokenspeed(Sglang):
    owned_by = "self_hosted"
    token_id_routes = ("/generate",)

    def pages(self):
        return {"/health": "OK", "/readiness": {"status": "ready"}}

    def file_name(self, profiler, rank, stage):
        return f"{profiler.id}-TP{rank}{self.stages[stage]}.trace.json.gz"

    @staticmethod
    def through_gateway(answer):
        refusal = {"status": "partial_success", "failed": [{"error": "Profiling is already in progress."}]}
        return (200, {"status": "success"}) if answer[0] == 200 else (206, refusal)

    def start(self, profiler, body):
        return self.through_gateway(super().start(profiler, body))

    def stop(self, profiler):
        return self.through_gateway(super().stop(profiler))


class Flashrec(Sglang):
    owned_by = "FlashRec"
    routes = ("/v1/chat/completions",)
    token_id_routes = ()

    def pages(self):
        return {"/health": {"status": "ok"}}

    def file_name(self, profiler, rank, stage):
        return f"{prefix_of(profiler, '-')}{profiler.id}{'-' + stage if stage else ''}.trace.json.gz"

    def start(self, profiler, body):
        if profiler.steps is not None:
            return 400, "Profiling is already in progress. Call /stop_profile first.\n"
        profiler.start(body)
        return STARTED

    def stop(self, profiler):
        if not profiler.request:
            return 400, "Profiling is not in progress. Call /start_profile first.\n"
        threading.Timer(0.3, profiler.stop).start()  # It answers before it writes.
        return STOPPED


# By the name of the program.
DIALECTS = {"sglang": Sglang, "vllm": Vllm, "trtllm-serve": Trtllm, "tokenspeed": Tokenspeed, "flashrec": Flashrec}
