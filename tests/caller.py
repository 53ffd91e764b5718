"""An agent that is a few lines of Python, for tests of the gateway."""

from harness import task

# What each test's program can use. It leaves what it received in the file `got`.
PRELUDE = """
import http.client, json, os, socket, urllib.parse
BASE, TOKEN = urllib.parse.urlsplit(os.environ["http_proxy"]), os.environ.get("OPENAI_API_KEY")
got = open("got", "wb", buffering=0)
def send(body=None, path="/v1/chat/completions", method="POST", token=TOKEN, headers=None, **fields):
    if body is None:
        conversation = "input" if "/responses" in path else "messages"
        body = json.dumps({"model": os.environ["SORDINO_MODEL"], conversation: [], **fields})
    connection = http.client.HTTPConnection(BASE.netloc)
    connection.request(method, path, body, headers or {"Authorization": f"Bearer {token}", "X-Smuggled": "1"})
    return connection.getresponse()
"""
DONE = b"data: [DONE]\n\n"
PYTHON = {"command": ["python3", "-c", "{prompt}"], "endpoint": "local"}


def call(site, program, wait=True, **endpoint):
    site.configure(agents={"python": PYTHON}, endpoints={"local": endpoint}, mounts=[str(site.signals)])
    process = site.launch(task("a", PRELUDE + program))
    return site.checked(process) if wait else process


def counts(record):
    return record["tokens_in"], record["tokens_out"], record["estimated"]
