#!/usr/bin/env python3
"""A scripted inference server. Run it through a link named like an engine's program, such as `vllm`.

It proves our logic against what we read in the engines' source. It proves nothing about the engines.
"""

import argparse
import contextlib
import itertools
import json
import os
import signal
import ssl
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from dialects import DIALECTS, Flashrec, Tokenspeed
from scheduler import Profiler, Scheduler, crash, reply_to

CHAT_TEMPLATE_TOKENS = 7
TIMING_SWITCHES = (
    "--enable-metrics",
    "--enable-cache-report",
    "--enable-per-request-metrics",
    "--enable-prompt-tokens-details",
    "--disable-log-stats",
    "--return-perf-metrics",  # TensorRT-LLM takes this from its options file.
)


def parse_options():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--tp", "--tp_size", "-tp", type=int, default=1)
    parser.add_argument("--profiler-config", type=json.loads)
    for name in ("api-key", "admin-api-key", "fault", "journal", "answers", "mount", "pem"):
        parser.add_argument("--" + name)
    parser.add_argument("--real-torch", action="store_true")
    parser.add_argument("--wall-clock-traces", action="store_true", help="Steps have their real times in a trace.")
    parser.add_argument("--prefix-cache", action="store_true")
    parser.add_argument("--engine-version", default="0.5.18")
    parser.add_argument("--context", type=int, default=8192)
    parser.add_argument("--step-ms", type=float, default=2)
    parser.add_argument("--prefill-ms-per-token", type=float, default=0, help="A prefill blocks all other requests.")
    parser.add_argument("--max-running-requests", "--max-num-seqs", type=int)
    for name in TIMING_SWITCHES:
        parser.add_argument(name, action="store_true")
    parser.add_argument("--memory-tokens", type=int, help="It crashes with more prompt tokens than this at once.")
    options = parser.parse_known_args()[0]
    if options.enable_per_request_metrics and options.fault == "no-timing-flag":
        parser.error("unrecognized arguments: --enable-per-request-metrics")
    if options.enable_per_request_metrics and options.disable_log_stats:
        sys.exit("ValueError: Error: --enable-per-request-metrics requires engine statistics logging")
    options.needs_admin_key = sys.argv[0].endswith("sglang") and options.engine_version.startswith("1.")
    if options.needs_admin_key:
        options.admin_api_key = options.admin_api_key or os.environ.get("SGLANG_ADMIN_API_KEY")
    with open(options.answers or os.devnull) as lines:
        options.known_answers = {row["question"]: row["answer"] for row in map(json.loads, lines)}
    return options


def note(**entry):
    with open(options.journal or os.devnull, "a") as journal:
        journal.write(json.dumps(entry) + "\n")


def cached_tokens(prompt):
    earlier = seen_prompts[:] if options.prefix_cache else []
    seen_prompts.append(prompt)
    return max((len(os.path.commonprefix([prompt[:-1], other])) for other in earlier), default=0)


def has_profiler():
    return options.profiler_config if sys.argv[0].endswith("vllm") else options.fault != "no-profiler"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def answer(self, status, body):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def is_allowed(self):
        if "profile" in self.path and options.needs_admin_key and not options.admin_api_key:
            self.answer(403, {"error": "This endpoint requires admin API key"})
            return False
        for_admin = "profile" in self.path or self.path == "/flush_cache"
        key = options.admin_api_key if for_admin and options.admin_api_key else options.api_key
        if key and self.path != "/health" and self.headers.get("Authorization") != f"Bearer {key}":
            self.answer(401, {"error": "Unauthorized"})
            return False
        return True

    def do_GET(self):
        card = {"id": "tiny", "owned_by": dialect.owned_by}
        card |= {} if options.fault == "hides-context" else {"max_model_len": options.context}
        if options.fault == "echoes":
            card["id"] += " ".join(value for name, value in self.headers.items() if name.startswith(("X-", "Cookie")))
        pages = dialect.pages() | {"/v1/models": {"data": [card]}, "/armed": {"armed": bool(profiler.request)}}
        if not self.is_allowed():
            return
        if options.fault == "never-ready" and (self.path, type(dialect)) != ("/health", Tokenspeed):
            return self.answer(503, "")
        if self.path in dialect.routes or (self.path == "/stop_profile" and has_profiler()):
            return self.answer(405, "")
        self.answer(*((200, pages[self.path]) if self.path in pages else (404, {"detail": "Not Found"})))

    def do_PUT(self):
        if self.is_allowed():
            self.answer(405, "")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        note(path=self.path, body=body, request_id=self.headers.get("x-request-id"))
        if not self.is_allowed():
            return
        if "profile" in self.path and options.fault == "no-profiler":
            self.answer(404, {"detail": "Not Found"})
        elif self.path == "/start_profile":
            self.answer(*dialect.start(profiler, body))
        elif self.path == "/stop_profile":
            answer = dialect.stop(profiler)
            note(path="stopped")
            time.sleep({"stop-hangs": 3600, "slow-stop": 1}.get(options.fault, 0))
            self.answer(*answer)
        elif self.path not in dialect.routes:
            self.answer(404, {"detail": "Not Found"})
        elif self.path == "/flush_cache":
            self.answer(200, "Cache flushed.")
        else:
            with contextlib.suppress(OSError):  # The client has hung up.
                self.generate(body)

    def generate(self, body):
        self.times = {"received": time.time()}
        self.id = uuid.uuid4().hex
        self.id += f"-{options.api_key}" if options.fault == "key-in-id" else ""
        prompt = body.get("input_ids") or body.get("text") or body.get("prompt") or body["messages"][-1]["content"]
        if "messages" in body and isinstance(prompt, list):
            prompt = " ".join(part["text"] for part in prompt)
        is_text = isinstance(prompt, str)
        tokens_in = len(prompt.split() if is_text else prompt) + (CHAT_TEMPLATE_TOKENS if "messages" in body else 0)
        limit = body["sampling_params"]["max_new_tokens"] if self.path == "/generate" else body["max_tokens"]
        if not is_text and self.path not in dialect.token_id_routes:
            return self.answer(400, {"error": {"message": "the prompt must be text"}})
        if "model" not in body and (self.path != "/generate" or isinstance(dialect, Tokenspeed)):
            return self.answer(400, {"error": {"message": "model is required"}})
        if tokens_in + limit > options.context:
            return self.answer(400, {"object": "error", "message": "longer than the model's context"})

        pieces = (is_text and reply_to(prompt, options)) or [" w"] * limit
        self.usage = {"prompt_tokens": tokens_in, "completion_tokens": len(pieces) * body.get("n", 1)}
        if self.path == "/generate" and not is_text:
            self.usage["cached_tokens"] = cached_tokens(prompt)
        elif not is_text and (options.enable_cache_report or options.enable_prompt_tokens_details):
            self.usage["prompt_tokens_details"] = {"cached_tokens": cached_tokens(prompt)}
        self.is_single = body.get("n", 1) == 1
        with contextlib.closing(scheduler.generate(tokens_in, len(pieces), self.times)) as tokens:
            if body.get("stream") and not isinstance(dialect, Flashrec):
                return self.stream(self.event(pieces, count + 1, True) for count, _ in enumerate(tokens))
            list(tokens)
        whole = self.event(["".join(pieces)], 1, body.get("stream"))
        if body.get("stream"):
            return self.stream([whole | {"choices": whole["choices"] * body.get("n", 1)}])
        whole |= {"meta_info": whole["meta_info"] | self.usage} if "meta_info" in whole else self.totals()
        self.answer(200, [whole] if isinstance(dialect, Tokenspeed) and self.path == "/generate" else whole)

    def totals(self):
        return {"id": f"cmpl-{self.id}", "usage": self.usage} | (dialect.metrics(self.times) if self.is_single else {})

    def event(self, pieces, count, streamed):
        reason = "length" if count == len(pieces) else None
        if self.path == "/generate":
            counts = self.usage | {"completion_tokens": count, "finish_reason": reason and {"type": reason}}
            counts |= {"id": self.id} | (dialect.meta_info(self.times) if reason else {})
            return {"text": "".join(pieces[:count]), "meta_info": counts}
        text = pieces[count - 1]
        choice = {"delta" if streamed else "message": {"content": text}} if "chat" in self.path else {"text": text}
        return {"choices": [choice | {"finish_reason": reason}]}

    def stream(self, events):
        def send(data, name=""):
            line = f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))

        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        fault = options.fault if next(streams) % 2 or options.fault == "always-cut" else None
        for count, event in enumerate(events):
            if count == 2 and fault in ("cut-stream", "always-cut"):
                self.close_connection = True
                return
            if count == 2 and fault == "stream-error":
                send({"error": {"message": "KV cache is full", "code": 500}})
                break
            send(event)
        if self.path != "/generate":
            send({"choices": []} | self.totals())
        send("[DONE]")
        if timing := dialect.after_stream(self.times, self.headers):
            send(timing, "event: trtllm.perf_metrics\n")
        self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    request_queue_size = 4096

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, address)


def serve_own_traffic():
    while True:
        list(scheduler.generate(5, 20, {}))


if __name__ == "__main__":
    options = parse_options()
    dialect = DIALECTS[os.path.basename(sys.argv[0])](options)
    print(f"server_args=ServerArgs(api_key={options.api_key!r}); admin: {options.admin_api_key}", flush=True)
    note(pid=os.getpid())
    if options.fault == "stubborn":  # It ignores SIGTERM, as does its worker, which leaves the process group.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        note(pid=subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    if options.fault == "dies":
        crash()
    if options.real_torch:
        from real_torch import Profiler, Scheduler
    profiler = Profiler(options, dialect.file_name)
    options.counts_empty_steps = os.path.basename(sys.argv[0]) == "vllm"
    scheduler = Scheduler(options, profiler)
    streams = itertools.count()
    seen_prompts = []
    if options.fault == "own-traffic":
        threading.Thread(target=serve_own_traffic, daemon=True).start()
    server = Server(("127.0.0.1", options.port), Handler)
    if options.pem:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options.pem)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    note(port=server.server_port)
    server.serve_forever()
