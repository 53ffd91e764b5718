"""A scripted model endpoint. Each test says what it answers."""

import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 11, "completion_tokens": 7}


def event(value):
    return b"data: %s\n\n" % json.dumps(value, ensure_ascii=False).encode()


def delta(text, finish=None):
    return event({"choices": [{"index": 0, "delta": {"role": "assistant", "content": text}, "finish_reason": finish}]})


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_HEAD(self):
        self.send_response(200 if self.path in self.server.files else 404)
        self.send_header("Content-Length", len(self.server.files.get(self.path, b"")))
        self.end_headers()

    def do_GET(self):
        self.server.fetched.append(self.path)
        if self.path in self.server.files:
            kind = "text/html" if self.path.endswith("/") else "application/json"
            return self.whole(self.server.files[self.path], Content_Type=kind)
        return self.whole(b'{"data": []}', 200 if self.headers.get("Authorization") != "Bearer wrong" else 401)

    def do_POST(self):
        self.raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.body = json.loads(self.raw)
        self.server.seen.append(self)
        self.close_connection = True
        self.server.script(self)

    def whole(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def stream(self, pieces, end=True):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n" if end else b"")

    def say(self, text, usage=USAGE, finish="stop", **message):
        if self.body.get("stream"):
            wanted = usage and self.body.get("stream_options", {}).get("include_usage")
            counts = [event({"choices": [], "usage": usage})] if wanted else []
            self.stream([delta(text), delta("", finish), *counts, b"data: [DONE]\n\n"])
        else:
            choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
            self.whole(json.dumps({"choices": [choice], "usage": usage}).encode())

    def log_message(self, *_):
        """Quiet."""


class Scripted(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, host="127.0.0.1", tls=None):
        super().__init__((host, 0), Exchange)
        self.seen, self.fetched, self.files = [], [], {}
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.script = lambda exchange: exchange.say("hello")
        self.url = f"http{'s' if tls else ''}://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # HTTPServer's own would ask a name server for the host's name.
        self.server_port = self.server_address[1]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def config(self, **more):
        return {"local": {"url": self.url + "/v1", "model": "scripted", **more}}
