"""OCI containers, through podman or docker."""

import os
import re
import resource
import shutil
import subprocess
from base64 import b64encode
from contextlib import AbstractContextManager
from pathlib import Path

from sordino._verify.records import Record
from sordino._verify.text import printable
from sordino.errors import SordinoError
from sordino.sandbox import seccomp
from sordino.sandbox.launcher import START_SECONDS, Choice, Job
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import INSIDE, MountPlan

from .shim_launcher import FERRY, Pipes, ShimLauncher, spawned

_ISOLATION = (
    *("--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--hostname=sandbox"),
    *("--pull=never", "--rm", "--interactive", "--entrypoint=", "--no-healthcheck"),
    "--log-driver=none",  # Or every prompt would go to the engine's log.
    "--security-opt=label=disable",  # SELinux would keep it from its workspace.
)


def _most(kind: int) -> int:
    """An engine's own default may be more than this machine lets it have."""
    return min(resource.getrlimit(kind)[1] % (1 << 63), int(Path("/proc/sys/kernel/pid_max").read_text()), 1 << 16)


class Container(ShimLauncher):
    def __init__(self, choice: Choice, view: MountPlan, limits: Limits, scratch: Path) -> None:
        super().__init__(choice, view, limits, scratch)
        self._engine = shutil.which(choice.backend) or ""
        if not self._engine:
            raise SordinoError(f"the site's profile asks for {choice.backend}, which is not installed. Install it.")
        found = self._ask("image", "inspect", "--format={{.Id}}", "--", str(choice.image))
        if not (digest := re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", found.stdout.strip())):
            remedy = f"Sordino never pulls one. Carry it in, and run: {choice.backend} load -i FILE"
            raise SordinoError(f"cannot find the image {choice.image}: {printable(found.stderr.strip())}\n{remedy}")
        self._digest = f"sha256:{digest[1]}"  # Every sandbox of the run starts from this, wherever the tag moves.
        self._version = re.findall(r"\d[\d.]*", self._ask("--version").stdout)[0]
        size, files = f"rw,exec,nosuid,mode=1777,size={limits.private_folder}", _most(resource.RLIMIT_NOFILE)
        self._options = [
            *_ISOLATION,
            *(f"--tmpfs={folder}:{size}" for folder in ("/tmp", INSIDE)),
            *(f"--{name}={limits.memory}" for name in ("memory", "memory-swap")),
            f"--pids-limit={limits.processes}",
            f"--ulimit=nofile={files}:{files}",
            f"--user={os.getuid()}:{os.getgid()}",  # The workspace's owner.
            *[f"--runtime={choice.runtime}"] * bool(choice.runtime),
        ]
        self._bound_by = "engine"
        if choice.backend == "podman":
            processes = _most(resource.RLIMIT_NPROC)
            if os.getuid() and not self._has_cgroups():
                self._bound_by, processes = "rlimit", min(processes, limits.processes)
            self._options += ["--read-only-tmpfs=false", "--http-proxy=false", "--image-volume=ignore"]
            self._options += ["--userns=keep-id"] * bool(os.getuid())
            self._options += [f"--ulimit=nproc={processes}:{processes}"]
            self._options += ["--runtime-flag=network=none"] * (Path(choice.runtime or "").name == "runsc")

    def _ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        try:
            command = [self._engine, *arguments]
            return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=START_SECONDS)
        except subprocess.TimeoutExpired:
            raise SordinoError(f"{self._engine} does not answer. Check that it works by itself.") from None

    def _has_cgroups(self) -> bool:
        """For an ordinary user to whom none are delegated, podman ignores --memory and --pids-limit."""
        listed = self._ask("info", "--format={{.Host.CgroupControllers}}").stdout
        return {"memory", "pids"} <= set(re.findall(r"\w+", listed))

    def describe(self) -> Record:
        choice, limits = self.choice, self.limits
        image = {"image": choice.image, "digest": self._digest, "runtime": choice.runtime}
        bounds = {"limits": self._bound_by, "memory": limits.memory, "processes": limits.processes}
        return {"backend": choice.backend, "version": self._version, **image, **bounds}

    def start(self, job: Job, order: Record) -> AbstractContextManager[Pipes]:
        order |= {"filter": b64encode(seccomp.program()).decode(), "memory": self.limits.memory}
        name, volumes = f"sordino-{os.urandom(8).hex()}", []
        for mode, places in zip(("rw", "ro"), self.folders(job), strict=True):
            for source, target in places:
                if ":" in source + target:
                    raise SordinoError(f"{self.choice.backend} cannot mount {source}: it has a colon. Rename it.")
                volumes.append(f"--volume={source}:{target}:{mode}")
        command = [self._engine, "run", *self._options, f"--name={name}", *volumes, self._digest, *FERRY]
        return spawned(command, self.scratch, lambda: self._ask("rm", "--force", name), cwd=self.scratch)
