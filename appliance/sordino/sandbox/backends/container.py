"""OCI containers, through podman or docker."""

import os
import re
import resource
import shutil
import subprocess
from base64 import b64encode
from contextlib import AbstractContextManager
from pathlib import Path

from sordino._verify.text import printable
from sordino.errors import SordinoError
from sordino.sandbox import seccomp
from sordino.sandbox.guest.shim import JobSpec
from sordino.sandbox.launcher import START_SECONDS, BackendChoice, Job, SandboxDescription
from sordino.sandbox.limits import Limits
from sordino.sandbox.mounts import HOME, INSIDE, MountPlan, within

from .shim_launcher import SHIM_COMMAND, Pipes, ShimLauncher, spawned

_ISOLATION = (
    *("--network=none", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--hostname=sandbox"),
    *("--pull=never", "--rm", "--interactive", "--entrypoint=", "--no-healthcheck"),
    "--log-driver=none",  # Or every prompt would go to the engine's log.
    "--security-opt=label=disable",  # SELinux would deny access to the workspace.
)


def _max_rlimit(kind: int) -> int:
    """Return the highest value of a resource limit that can be set here. The engine's default may be higher."""
    return min(resource.getrlimit(kind)[1] % (1 << 63), int(Path("/proc/sys/kernel/pid_max").read_text()), 1 << 16)


class Container(ShimLauncher):
    def __init__(self, choice: BackendChoice, mount_plan: MountPlan, limits: Limits, scratch: Path) -> None:
        super().__init__(choice, mount_plan, limits, scratch)
        self._engine = shutil.which(choice.backend) or ""
        if not self._engine:
            raise SordinoError(f"the site's profile asks for {choice.backend}, which is not installed. Install it.")
        found = self._call_engine("image", "inspect", "--format={{.Id}}", "--", str(choice.image))
        if not (digest := re.fullmatch(r"(?:sha256:)?([0-9a-f]{64})", found.stdout.strip())):
            remedy = f"Sordino never pulls images. Copy it to this machine, and run: {choice.backend} load -i FILE"
            raise SordinoError(f"cannot find the image {choice.image}: {printable(found.stderr.strip())}\n{remedy}")
        self._digest = f"sha256:{digest[1]}"  # Every sandbox of the run uses this, even if the tag moves.
        self._version = re.findall(r"\d[\d.]*", self._call_engine("--version").stdout)[0]
        self._tmpfs_options = f"rw,exec,nosuid,mode=1777,size={limits.private_folder}"
        files = _max_rlimit(resource.RLIMIT_NOFILE)
        self._options = [
            *_ISOLATION,
            *(f"--tmpfs={folder}:{self._tmpfs_options}" for folder in ("/tmp", INSIDE)),
            *(f"--{name}={limits.memory}" for name in ("memory", "memory-swap")),
            f"--pids-limit={limits.processes}",
            f"--ulimit=nofile={files}:{files}",
            f"--user={os.getuid()}:{os.getgid()}",  # The workspace's owner.
        ]
        if choice.runtime:
            self._options.append(f"--runtime={choice.runtime}")
        self._limited_by = "engine"
        if choice.backend == "podman":
            processes = _max_rlimit(resource.RLIMIT_NPROC)
            if os.getuid() and not self._has_cgroups():
                self._limited_by = "rlimit"
                processes = min(processes, limits.processes)
            self._options += ["--read-only-tmpfs=false", "--http-proxy=false", "--image-volume=ignore"]
            if os.getuid() != 0:
                self._options.append("--userns=keep-id")
            self._options.append(f"--ulimit=nproc={processes}:{processes}")
            if choice.runtime and Path(choice.runtime).name == "runsc":
                self._options.append("--runtime-flag=network=none")

    def _call_engine(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        try:
            command = [self._engine, *arguments]
            return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=START_SECONDS)
        except subprocess.TimeoutExpired:
            raise SordinoError(f"{self._engine} does not answer. Check that it works by itself.") from None

    def _has_cgroups(self) -> bool:
        """Return whether podman can use cgroups. Without them, it ignores --memory and --pids-limit."""
        listed = self._call_engine("info", "--format={{.Host.CgroupControllers}}").stdout
        return {"memory", "pids"} <= set(re.findall(r"\w+", listed))

    def describe(self) -> SandboxDescription:
        return {
            "backend": self.choice.backend,
            "version": self._version,
            "image": self.choice.image,
            "digest": self._digest,
            "runtime": self.choice.runtime,
            "limits": self._limited_by,
            "memory": self.limits.memory,
            "processes": self.limits.processes,
        }

    def start(self, job: Job, spec: JobSpec) -> AbstractContextManager[Pipes]:
        spec["filter"] = b64encode(seccomp.program()).decode()
        spec["memory"] = self.limits.memory
        name = f"sordino-{os.urandom(8).hex()}"
        # The engine would create a mount's parents as root, and the job could then not write to its own home.
        targets = [Path(target) for mounts in self.folders(job) for _, target in mounts]
        parents = {parent for target in targets for parent in target.parents if parent.is_relative_to(HOME)}
        outside_mounts = sorted(parent for parent in parents if not within(parent, targets))
        volumes = [f"--tmpfs={parent}:{self._tmpfs_options}" for parent in outside_mounts]
        for mode, mounts in zip(("rw", "ro"), self.folders(job), strict=True):
            for source, target in mounts:
                if ":" in source + target:
                    raise SordinoError(f"{self.choice.backend} cannot mount {source}: it has a colon. Rename it.")
                volumes.append(f"--volume={source}:{target}:{mode}")
        command = [self._engine, "run", *self._options, f"--name={name}", *volumes, self._digest, *SHIM_COMMAND]
        return spawned(command, self.scratch, lambda: self._call_engine("rm", "--force", name), cwd=self.scratch)
