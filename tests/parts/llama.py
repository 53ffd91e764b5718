"""A real model behind a real inference server."""

import http.client
import socket
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path

from .cache import PartError, cached
from .environments import SCRIPTS, TOOLS, conda_prefix, run_script

MODEL, REVISION = "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
HOST = "127.0.0.1"
START_SECONDS = 120


def llama_program():
    return conda_prefix("llama", "llama.cpp ==9222 cpu_*") / "bin/llama-server"


def model_file():
    def build(directory):
        run_script(f"fetch and convert {MODEL}", "to_gguf.py", MODEL, REVISION, directory / "model.gguf")

    recipe = (MODEL, REVISION, TOOLS, (SCRIPTS / "to_gguf.py").read_bytes())
    return cached("smollm2", recipe, build) / "model.gguf"


@contextmanager
def llama_server(log_path, *extra_args):
    """Serve the model as `smollm2` on loopback, and yield the base URL (without `/v1`)."""
    command = [llama_program(), "--model", model_file(), "--alias", "smollm2", "--metrics", "--jinja"]
    port = free_port()
    with serving([*command, "--host", HOST, "--port", str(port), *map(str, extra_args)], port, log_path) as url:
        yield url


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, log_path, health="/health", env=None, healthy=200):
    with open(log_path, "wb") as log:
        server = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT)
    try:
        _wait_until_healthy(server, port, log_path, health, healthy)
        yield f"http://{HOST}:{port}"
    finally:
        server.terminate()
        try:
            server.wait(timeout=10)
        except subprocess.TimeoutExpired:  # it waits for requests in flight
            server.kill()
            server.wait()


def _wait_until_healthy(server, port, log_path, health, healthy):
    deadline = time.monotonic() + START_SECONDS
    last = "no answer"
    while server.poll() is None and time.monotonic() < deadline:
        try:
            with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
                connection.request("GET", health)
                status = connection.getresponse().status
            if status == healthy:
                return
            last = f"HTTP {status}"
        except OSError as error:
            last = str(error)
        time.sleep(0.05)
    state = f"is not ready ({last})" if server.returncode is None else f"exited with {server.returncode}"
    raise PartError(f"{server.args[0]} {state}\n{Path(log_path).read_text(errors='replace')[-4000:]}")
