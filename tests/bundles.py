"""Wheelhouses for the tests: keys, forgeries, and the trip across the gap."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import parts
from harness import NOBODY, Ran, Site, task

NAMESPACE = "sordino-wheelhouse"


def call(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300, **options)
    return Ran(done.returncode, done.stdout, done.stderr)


def make_key(path, kind="ed25519"):
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-C", "release key", "-f", path], check=True)
    return path


def sign(path, key, *options, namespace=NAMESPACE):
    Path(f"{path}.sig").unlink(missing_ok=True)
    assert call("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", key, *options, path).code == 0


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def reissue(bundle, copy, key, **facts):
    """The same wheels, as another release."""
    shutil.copytree(bundle, copy)
    before = digest(copy / "bundle.json")
    (copy / "bundle.json").write_text(json.dumps(json.loads((copy / "bundle.json").read_text()) | facts, indent=2))
    (copy / "SHA256SUMS").write_text((copy / "SHA256SUMS").read_text().replace(before, digest(copy / "bundle.json")))
    sign(copy / "SHA256SUMS", key)
    return copy


def in_the_gap(folder, bundle, public_key, python):
    """Run as a script, in a network namespace. Only the model's server keeps the tests' own user."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    prefix = folder / "Sordino's prefix é"
    site = Site(folder, prefix / "bin", NOBODY if os.getuid() == 0 else None)

    def ok(*command, code=0):
        ran = site.call(*command)
        assert ran.code == code, (command, ran)
        return ran

    assert ok("id", "-u").out != "0\n"
    for module in ("ensurepip", "pip"):
        assert "No module named" in ok(python, "-m", module, "--version", code=1).err
    (folder / "signers").write_text(f"release {public_key.read_text()}")
    stock = f'cd "$1" && ssh-keygen -Y verify -f "$2" -I release -n {NAMESPACE} -s SHA256SUMS.sig <SHA256SUMS'
    ok("sh", "-c", f"{stock} && sha256sum -c SHA256SUMS", "sh", bundle, folder / "signers")
    ok("sh", bundle / "install.sh", "--key", public_key, "--prefix", prefix, "--python", python)
    assert ok(prefix / "current/added/tools/greet").out == "hello\n"

    sordino, verifier = prefix / "bin/sordino", prefix / "bin/sordino-verify"
    site.env["PATH"] += f":{prefix}/bin"
    with parts.llama_server(folder / "llama.log") as url:
        ask = (
            "import json, os, urllib.request as u; e = os.environ\n"
            "body = {'model': e['SORDINO_MODEL'], 'temperature': 0, 'stop': ['.', '!', '?'], 'max_tokens': 200}\n"
            "body['messages'] = [{'role': 'user', 'content': 'Hi'}]\n"
            "headers = {'Authorization': 'Bearer ' + e['OPENAI_API_KEY']}\n"
            "request = u.Request(e['OPENAI_BASE_URL'] + '/chat/completions', json.dumps(body).encode(), headers)\n"
            "open('reply', 'w').write(json.load(u.urlopen(request))['choices'][0]['message']['content'])"
        )
        site.configure(
            gates={"launcher": "sordino --version"},
            agents={"asker": {"command": ["python3", "-c", ask], "endpoint": "local"}},
            endpoints={"local": {"url": url, "model": "smollm2"}},
        )
        ran = site.finish(site.launch(task("ask", "go")))
    assert ran.code == 0 and ran.json["tokens_out"] > 0 and site.read("reply"), ran

    audited = ok(sordino, "wheelhouse", "audit", "--max-age", "100000", "--json").json
    assert (audited["result"], audited["manifest"]) == ("clean", digest(bundle / "SHA256SUMS"))
    assert ok(sordino, "wheelhouse", "audit", bundle, "--json", code=1).json["result"] == "stale"
    assert site.records("run.started")[0]["install"] == audited["manifest"]
    site.configure()
    assert f"install: every file matches the manifest {audited['manifest']}" in ok(sordino, "doctor").out
    ok(sordino, "export", "-o", folder / "pack.zip")
    ok(verifier, bundle, "--key", public_key)
    print(ok(verifier, folder / "pack.zip", "--key", ok(sordino, "keys", "public").out.strip(), "--json").out)


if __name__ == "__main__":
    in_the_gap(*map(Path, sys.argv[1:]))
