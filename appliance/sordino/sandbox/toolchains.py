"""What each kind of build tool needs in order to work in a sandbox: its programs, its caches and its variables.

Only the folders that hold packages are listed. The files next to them hold credentials, such as ~/.m2/settings.xml,
~/.npmrc, ~/.gradle/gradle.properties and ~/.cargo/credentials.toml, and no sandbox gets those.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import filter as matching
from pathlib import Path

from .launcher import GATEWAY_PORT, PROXIES, WithoutOverlay


@dataclass(frozen=True)
class ToolCache:
    """A folder in which a tool keeps the packages that it has fetched."""

    folder: str  # Its usual place, from the home folder. Sandboxes find it there.
    # Variables that move it on the host, each with the rest of its path. The first that is set counts.
    moved_by: Mapping[str, str] = field(default_factory=dict)
    without_overlay: WithoutOverlay = "read-only"
    only_for_setup: bool = False  # Packages are installed from it, and gates use the installed ones.
    hidden: tuple[str, ...] = ()  # Glob patterns of the paths inside it that may hold a secret.
    # For a cache that holds its own absolute path: sandboxes find it where the host has it, through this variable.
    named_by: str | None = None

    def on_host(self) -> Path:
        for variable, rest in self.moved_by.items():
            value = os.environ.get(variable, "").partition(os.pathsep)[0]
            if os.path.isabs(value):
                return Path(value, rest)
        return Path.home() / self.folder


@dataclass(frozen=True)
class Toolchain:
    """A tool. A project uses it if it tracks a file that matches one of `markers`, or a gate runs its first program."""

    markers: tuple[str, ...]
    programs: tuple[str, ...]
    caches: tuple[ToolCache, ...] = ()
    # Variables of the host that name the tool's installation, each with a path that such an installation has.
    homes: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    offline_env: Mapping[str, str] = field(default_factory=dict)  # Set where there is no mirror.

    def is_used(self, file_names: Collection[str], programs: Collection[str]) -> bool:
        return self.programs[0] in programs or any(matching(file_names, marker) for marker in self.markers)


def _downloads(folder: str, moved_by: Mapping[str, str]) -> ToolCache:
    return ToolCache(folder, moved_by, without_overlay="omit", only_for_setup=True)


PRE_COMMIT_CACHE = ToolCache(
    ".cache/pre-commit",
    {"PRE_COMMIT_HOME": "", "XDG_CACHE_HOME": "pre-commit"},
    without_overlay="copy",
    hidden=("patch*", "pre-commit.log"),  # It saves there the unstaged edits of every repository that it runs in.
    named_by="PRE_COMMIT_HOME",
)
# Corepack keeps the release of pnpm or Yarn that a project's `packageManager` names.
_COREPACK_CACHE = ToolCache(".cache/node/corepack", {"COREPACK_HOME": "", "XDG_CACHE_HOME": "node/corepack"}, "copy")
# Java ignores the proxy variables that other tools read. JAVA_TOOL_OPTIONS would add a line to every program's output.
_JAVA_PROXY = " ".join(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={GATEWAY_PORT}" for s in ("http", "https"))
_MAVEN_OPTIONS = (
    _JAVA_PROXY,
    "-Daether.connector.http.useSystemProperties=true",
    # Maven notes which repository each file came from, and refuses the file unless that one is configured. The
    # developer's are in settings.xml, so it is told to look for notes of another name.
    "-Daether.enhancedLocalRepository.trackingFilename=_sordino.repositories",
)

TOOLCHAINS = (
    Toolchain(
        ("uv.lock",),
        ("uv",),
        (_downloads(".cache/uv", {"UV_CACHE_DIR": "", "XDG_CACHE_HOME": "uv"}),),
        env={"UV_LINK_MODE": "copy", "UV_PYTHON_DOWNLOADS": "never"},
        offline_env={"UV_OFFLINE": "1"},
    ),
    Toolchain(("poetry.lock",), ("poetry",), env={"POETRY_KEYRING_ENABLED": "false"}),
    Toolchain(("tox.ini", "tox.toml"), ("tox",)),
    Toolchain((), ("pre-commit",), (PRE_COMMIT_CACHE,)),
    Toolchain(
        ("package.json",),
        ("npm", "node"),
        (_downloads(".npm/_cacache", {"npm_config_cache": "_cacache"}),),
        env={"npm_config_update_notifier": "false", "npm_config_audit": "false", "npm_config_fund": "false"},
        offline_env={"npm_config_offline": "true"},
    ),
    Toolchain(
        ("pnpm-lock.yaml", "yarn.lock"),
        ("corepack",),
        (_COREPACK_CACHE,),
        env={"COREPACK_ENABLE_DOWNLOAD_PROMPT": "0", "COREPACK_ENABLE_AUTO_PIN": "0"},
        offline_env={"COREPACK_ENABLE_NETWORK": "0"},
    ),
    Toolchain(
        ("pnpm-lock.yaml",),
        ("pnpm", "node"),
        # pnpm fetches the release that `packageManager` names by itself too.
        (ToolCache(".local/share/pnpm/.tools", {"PNPM_HOME": ".tools", "XDG_DATA_HOME": "pnpm/.tools"}),),
    ),
    Toolchain(
        ("yarn.lock",),
        ("yarn", "node"),
        (ToolCache(".yarn/berry/cache", {"YARN_GLOBAL_FOLDER": "cache", "XDG_DATA_HOME": "yarn/berry/cache"}),),
        env={
            "YARN_ENABLE_TELEMETRY": "0",
            "YARN_HTTP_PROXY": PROXIES["http_proxy"],
            "YARN_HTTPS_PROXY": PROXIES["https_proxy"],
        },
        offline_env={"YARN_ENABLE_NETWORK": "0"},
    ),
    Toolchain(
        ("pom.xml",),
        ("mvn", "java"),
        (ToolCache(".m2/repository"), ToolCache(".m2/wrapper", {"MAVEN_USER_HOME": "wrapper"})),
        homes={"JAVA_HOME": "release"},
        env={"MAVEN_OPTS": " ".join(_MAVEN_OPTIONS)},
    ),
    Toolchain(
        ("*.gradle", "*.gradle.kts"),
        ("gradle", "java"),
        (
            ToolCache(".gradle/caches", {"GRADLE_USER_HOME": "caches"}, without_overlay="copy"),
            ToolCache(".gradle/wrapper", {"GRADLE_USER_HOME": "wrapper"}, without_overlay="copy"),
            ToolCache(".gradle/jdks", {"GRADLE_USER_HOME": "jdks"}),
        ),
        homes={"JAVA_HOME": "release"},
        env={"GRADLE_OPTS": _JAVA_PROXY},
    ),
    Toolchain(
        ("*.csproj", "*.fsproj", "*.vbproj"),
        ("dotnet",),
        (ToolCache(".nuget/packages", {"NUGET_PACKAGES": ""}),),
        homes={"DOTNET_ROOT": "host/fxr"},
        env={"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_NOLOGO": "1", "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false"},
        offline_env={"NuGetAudit": "false"},  # It asks the feed on every restore.
    ),
    Toolchain(("CMakeLists.txt",), ("cmake", "ctest")),
    Toolchain(
        ("Cargo.toml",),
        ("cargo",),
        (
            ToolCache(".cargo/registry", {"CARGO_HOME": "registry"}),
            ToolCache(".cargo/git", {"CARGO_HOME": "git"}),
        ),
        offline_env={"CARGO_NET_OFFLINE": "true"},
    ),
    Toolchain(
        ("go.mod",),
        ("go",),
        (ToolCache("go/pkg/mod", {"GOMODCACHE": "", "GOPATH": "pkg/mod"}, hidden=("cache/vcs",)),),
        homes={"GOROOT": "pkg/tool"},
        offline_env={"GOPROXY": "off"},
    ),
)
