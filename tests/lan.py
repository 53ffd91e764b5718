"""A real cluster: on this machine's loopback, or with each member in a network namespace of the test's own."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager

from harness import Site

_PATH = ("env", "PATH=/usr/bin:/bin:/usr/sbin")


class Cluster:
    def __init__(self, stack, site, apart):
        self.stack, self.site, self.files, self.workers = stack, site, site.folder / "identities", {}
        self.hub, self._hosts = (), 1
        if apart:
            self.hub = self._namespace("unshare", "--map-root-user", "--net")
            self.ip(
                self.hub,
                "link set lo up",
                "link add lan type bridge",
                "addr add 10.7.0.1/24 dev lan",
                "link set lan up",
            )
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"{'10.7.0.1' if apart else '127.0.0.1'}:{free.getsockname()[1]}"
        assert site.sordino("init").code == 0
        assert site.sordino("cluster", "init", "-o", self.files).code == 0
        self.scheduler = self._member(site, self.hub, "scheduler", self.files / "scheduler.pem")

    def _kept(self, process):
        self.stack.callback(process.communicate)
        self.stack.callback(process.kill)
        return process

    def _namespace(self, *command):
        """Returns the words that run a command in it."""
        holder = self._kept(self.site.start(*command, "sh", "-c", "echo; exec cat", stdin=subprocess.PIPE))
        assert holder.stdout.readline(), holder.stderr.read()
        return ("nsenter", "--user", "--net", "--preserve-credentials", "--target", str(holder.pid))

    def ip(self, inside, *lines):
        subprocess.run([*inside, *_PATH, "ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)

    def _member(self, site, inside, role, identity, *more):
        command = [site.bin / "sordino", "cluster", role, self.address, "--identity", identity, *more]
        process = self._kept(site.start(*inside, *command, cwd=site.home, stdin=subprocess.DEVNULL))
        assert process.stdout.readline(), process.stderr.read()
        return process

    def add(self, name, slots):
        """Each has its own folders. Apart, it cannot see the coordinator's either."""
        assert self.site.sordino("cluster", "init", name, "-o", self.files).code == 0
        own, inside = Site(self.site.folder.with_name(f"{self.site.folder.name}-{name}")), ()
        identity = (self.files / f"worker-{name}.pem").rename(own.home / "identity.pem")
        if self.hub:
            inside, self._hosts = self._namespace(*self.hub, "unshare", "--net"), self._hosts + 1
            self.ip(
                self.hub, f"link add {name} type veth peer eth0 netns {inside[-1]}", f"link set {name} master lan up"
            )
            self.ip(inside, "link set lo up", f"addr add 10.7.0.{self._hosts}/24 dev eth0", "link set eth0 up")
            inside += ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.site.folder)
        self.workers[name] = self._member(own, inside, "worker", identity, "--slots", str(slots))
        return own

    def sordino(self, *arguments):
        return self._kept(self.site.start(*self.hub, self.site.bin / "sordino", *arguments, "--json"))


@contextmanager
def cluster(site, apart=False):
    with ExitStack() as stack:
        yield Cluster(stack, site, apart)
