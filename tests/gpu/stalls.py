"""stalls.py PORT SECONDS: serves a page like vLLM's while a real GPU decodes, runs a long step, spins and idles.

It prints the name of each scene as the scene nears its end. Only decoding makes tokens.
"""

import http.server
import json
import sys
import threading
import time

import torch

tokens = 0


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        series = {"num_requests_running": 4, "num_requests_waiting": 0, "generation_tokens_total": tokens}
        body = "".join(f'vllm:{name}{{engine="0"}} {value}\n' for name, value in series.items()).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def repeat(seconds, work):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        work()
        torch.cuda.synchronize()


def main():
    port, seconds = int(sys.argv[1]), float(sys.argv[2])
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", port), Page)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def decode():
        global tokens
        matrix[:4] @ matrix
        tokens += 4

    def spin():
        # One kernel that reads no memory and outlasts the scene, like a collective that waits for a lost rank.
        torch.cuda._sleep(int(seconds * torch.cuda.clock_rate() * 1e6))

    scenes = {"long_step": lambda: matrix @ matrix, "spinning": spin, "idle": lambda: time.sleep(0.1)}
    for name, work in scenes.items():
        repeat(4, decode)
        threading.Timer(seconds - 1.5, print, [json.dumps(name)], {"flush": True}).start()
        repeat(seconds - 0.5, work)


if __name__ == "__main__":
    main()
