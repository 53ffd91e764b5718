"""Real projects of every stack, each with the commands that install it and a change that breaks it.

The projects' READMEs assume the internet. Only PyPI, npm, Debian and conda-forge are used here, and each `departure`
says what that changes. Run `python -m parts.real_projects` from `tests/` to install them ahead of time.
"""

import sys
import time

from . import toolchains as tools
from .archives import Archive
from .environments import SCRIPTS
from .projects import Project

VENV = "python3 -m venv .venv && . .venv/bin/activate"
# Debian's Java libraries, as the local repository that a developer's earlier builds would have filled.
MAVEN_REPOSITORY = "mkdir -p ~/.m2 && cp -rs /usr/share/maven-repo ~/.m2/repository"
_DEBIAN_POM = f"{MAVEN_REPOSITORY} && python3 {SCRIPTS}/debian_pom.py"
_FROM_DEBIAN = "Libraries and plugins are Debian's. Plugins that Debian lacks are taken out of `pom.xml`."
_OPENTEST4J_BUILD = """
plugins { id 'java' }
repositories { maven { url = '/usr/share/maven-repo' } }
dependencies { testImplementation 'junit:junit:4.x' }
"""
DEBIAN_CRATES = """mkdir -p ~/.cargo && cat > ~/.cargo/config.toml <<END
[source.crates-io]
replace-with = "debian"
[source.debian]
directory = "/usr/share/cargo/registry"
END"""
# The project checks itself with its own hooks. Git is told to clone those from a copy of the project.
_OWN_HOOKS = """cp -r . ~/hooks && git -C ~/hooks tag v5.0.0
git config --global url.$HOME/hooks.insteadOf "$(sed -n 's/.*repo: //p' .pre-commit-config.yaml)"
"""

PROJECTS = [
    Project(
        "markupsafe",
        "uv",
        "uv sync && uv run pytest -q",
        "sed -i 's/&gt;/>/' src/markupsafe/_native.py",
        Archive("PyPI", "markupsafe", "3.0.3", "722695808f4b6457b320fdc131280796bdceb04ab50fe1795cd540799ebe1698"),
        tools=[tools.python_tools],
    ),
    Project(
        "iniconfig",
        "uv",
        "git tag v2.3.0 && uv sync && uv run pytest -q",
        "sed -i 's/^COMMENTCHARS = .*/COMMENTCHARS = \"!\"/' src/iniconfig/_parse.py",
        Archive("PyPI", "iniconfig", "2.3.0", "c76315c77db068650d49c5b56314774a7804df16fee4402c1f19d6d15d8c4730"),
        tools=[tools.python_tools],
    ),
    Project(
        "cleo",
        "Poetry",
        "poetry install && poetry run pytest",
        "sed -i 's/return self._name$/return self._name.upper()/' src/cleo/io/inputs/option.py",
        Archive("Debian", "python-cleo", "2.2.1", "ee0a700bc9547fff1c31fc61fc5155412147b198e183498c3d926d8b1eb7ebb2"),
        tools=[tools.python_tools],
    ),
    Project(
        "aiohappyeyeballs",
        "Poetry",
        "poetry install && poetry run pytest",
        "sed -i 's/is_ipv6 = \":\" in host/is_ipv6 = False/' src/aiohappyeyeballs/utils.py",
        Archive(
            "Debian", "aiohappyeyeballs", "2.6.1", "1c39ffb3dfc71547f8af88bb247bb9feffc12545b032a882cd245295ac49e845"
        ),
        tools=[tools.python_tools],
    ),
    Project(
        "cachetools",
        "tox",
        "tox -e py",
        "sed -i 's/return self.__maxsize/return 0/' src/cachetools/__init__.py",
        Archive("PyPI", "cachetools", "5.5.2", "1a661caa9175d26759571b2e19580f9d6393969e5dfca11fdb1f947a23e640d4"),
        tools=[tools.python_tools],
    ),
    Project(
        "six",
        "pip",
        f"{VENV} && pip install . pytest && pytest -q",
        "sed -i 's/integer_types = int,/integer_types = str,/' six.py",
        Archive("PyPI", "six", "1.17.0", "ff70335d468e7eb6ec65b95b99d3a2836546063f63acc5171de367e834932a81"),
    ),
    Project(
        "pre-commit-hooks",
        "tox, pre-commit",
        f"{_OWN_HOOKS}\npre-commit run --all-files && tox -e py",
        "echo '# A line that ends in a space. ' >> pre_commit_hooks/util.py",
        Archive(
            "Debian", "pre-commit-hooks", "5.0.0", "ecd2825c83b494ee830247e38b0f83a0dde7a6343f5015daa9f6e9144756c4ca"
        ),
        tools=[tools.python_tools],
        prepare="sed -i '/setup-cfg-fmt/,$d' .pre-commit-config.yaml; head -c 9 /dev/zero > testing/resources/img1.jpg",
        departure="Only its own hooks are kept, cloned from a local copy. An image that Debian removed is replaced.",
    ),
    Project(
        "bytes",
        "npm",
        "npm install && npm test",
        "sed -i 's/kb: 1 << 10/kb: 1000/' index.js",
        Archive("Debian", "node-bytes", "3.1.2", "c95aa9c74e58721ab479c6858b1cdc6ffb887142f00acbf89096392a5d1ae9bb"),
    ),
    Project(
        "fastq",
        "npm",
        "npm install && npm test",
        "sed -i 's/return _running$/return 0/' queue.js",
        Archive("npm", "fastq", "1.19.1", "42b4c40f6c3f85e08ecb579bb34721281dd699fc78a363614040271b18335813"),
    ),
    Project(
        "minimist",
        "npm",
        "npm install && npm run lint && npm run tests-only",
        "sed -i 's/Number(val)/String(val)/' index.js",
        Archive("npm", "minimist", "1.2.8", "350a76c115b393c19d24654834261e5dc9f0e8cc5e08f3937fa80140f3e4ce83"),
        departure="The audit that follows its tests needs the internet, and is not run.",
    ),
    Project(
        "arg",
        "pnpm",
        "pnpm install && pnpm test",
        "sed -i 's/(existingCount || 0) + 1/0/' index.js",
        Archive("Debian", "node-arg", "5.0.2", "e282cff68b1a352cd1cc61c994b530d65a6c7e6705134829cea5ad82e1c0f4cc"),
        tools=[tools.pnpm_7],
    ),
    Project(
        "postcss-value-parser",
        "Yarn",
        "yarn install && yarn test",
        "sed -i 's/return stringify(this.nodes/return String(this.nodes/; s/? stringify(/? String(/' lib/index.js",
        Archive(
            "Debian",
            "node-postcss-value-parser",
            "4.2.0",
            "d3816de888b561be711a684d9cf0b90508b6d5014db973af06e6f7304e2e63d3",
        ),
        tools=[tools.yarn_classic],
        prepare='sed -i "s|resolved \\"https://[^/]*/|resolved \\"$(npm config get registry)|" yarn.lock',
        departure="The lock file's URLs are pointed at npm's registry.",
    ),
    Project(
        "java-string-similarity",
        "Maven",
        "mvn -B -o test",
        "sed -i 's/cost = 1;/cost = 2;/' src/main/java/info/debatty/java/stringsimilarity/Levenshtein.java",
        Archive(
            "Debian",
            "java-string-similarity",
            "2.0.0",
            "3c10dbefdc09cb3fea52c0e098ff6663b712e66ee5273ec94128783561a811ec",
        ),
        prepare=f"{_DEBIAN_POM} pom.xml",
        departure=_FROM_DEBIAN,
    ),
    Project(
        "jsemver",
        "Maven",
        "mvn -B -o test",
        "sed -i 's/return major;/return minor;/' src/main/java/com/github/zafarkhaja/semver/Version.java",
        Archive("Debian", "jsemver", "0.10.2", "87c43ea7d5ca5cd206b60e21977157e62c9131fa76175a51e2f9450330cbd2d1"),
        prepare=f"{_DEBIAN_POM} pom.xml",
        departure=_FROM_DEBIAN,
    ),
    Project(
        "opentest4j",
        "Gradle",
        "gradle --no-daemon test",
        "sed -i 's/return this.identityHashCode;/return 0;/' src/main/java/org/opentest4j/ValueWrapper.java",
        Archive("Debian", "opentest4j", "1.2.0", "77d9b1fcf0cd6edb7db14dc43bb4ae1cc11d7914e580814aaf76a1f86de223ed"),
        tools=[tools.gradle],
        prepare=f"cat > build.gradle <<END{_OPENTEST4J_BUILD}END\nsed -i '2,$d' settings.gradle",
        departure="Its build needs Gradle 5 and the plugin portal. It is replaced by three lines, with Debian's JUnit.",
    ),
    Project(
        "flatbuffers",
        ".NET",
        "dotnet build Google.FlatBuffers.csproj --disable-build-servers",
        "sed -i 's/public int Position/public int Place/' ByteBuffer.cs",
        Archive("Debian", "flatbuffers", "23.5.26", "0d309fd2c47bbbebd450e68d1419c336d53d1b8f5ce47e1f1f7f28f452fc6f3b"),
        folder="net/FlatBuffers",
        tools=[tools.dotnet],
        prepare="sed -i '/SourceLink/d; s/;netstandard2.0;net46//' Google.FlatBuffers.csproj",
        departure="Only the C# library, for the one target that needs no NuGet package. It is built, and has no tests.",
    ),
    Project(
        "cJSON",
        "CMake",
        "mkdir build && cd build && cmake .. && make && make test && cd ..",
        "sed -i 's/return item->valuedouble;/return 0;/' cJSON.c",
        Archive("Debian", "cjson", "1.7.18", "3aa806844a03442c00769b83e99970be70fbef03735ff898f4811dd03b9f5ee5"),
    ),
    Project(
        "tinyxml2",
        "CMake",
        "cmake -B build && cmake --build build && ctest --test-dir build",
        'sed -i \'s/{ "amp", 3,/{ "and", 3,/\' tinyxml2.cpp',
        Archive("Debian", "tinyxml2", "11.0.0", "1346241d0891464c44ce6838527bdc616f96da308d128d6e9a6ec6987db2ac8a"),
        prepare="git add -f resources/out/readme.txt",  # The project tracks it, though its .gitignore covers it.
    ),
    Project(
        "jsmn",
        "Make",
        "make test",
        "sed -i 's/return count;/return 0;/' jsmn.h",
        Archive("Debian", "jsmn", "1.1.0", "5f0913a10657fe7ec8d5794ccf00a01000e3e1f2f1e1f143c34a0f7b47edcb38"),
    ),
    Project(
        "strsim",
        "Cargo",
        "cargo test",
        "sed -i 's/count += 1/count += 2/' src/lib.rs",
        Archive("Debian", "rust-strsim", "0.11.1", "7da8b5736845d9f2fcb837ea5d9e2628564b3b043a70948a3f0b778838c5fb4f"),
        tools=[tools.cargo],
    ),
    Project(
        "form_urlencoded",
        "Cargo",
        "cargo test",
        "sed -i \"s/string.push('&')/string.push(';')/\" src/lib.rs",
        Archive(
            "Debian",
            "rust-form-urlencoded",
            "1.2.1",
            "e13624c2627564efccf4934284bdd98cbaa14e79b0b5a141218e507b3a823456",
        ),
        tools=[tools.cargo],
        prepare=f'{DEBIAN_CRATES}\nsed -i \'s/"2.3.0"/"2.2"/; /percent-encoding.std/d\' Cargo.toml',
        departure="Its one dependency is Debian's older release, through a source replacement in `~/.cargo`.",
    ),
    Project(
        "uuid",
        "Go",
        "go test ./...",
        "sed -i 's/uuid.6. >> 4/uuid[6] >> 5/' uuid.go",
        Archive(
            "Debian",
            "golang-github-google-uuid",
            "1.6.0",
            "ee63376b5675376c60e055ed66e5f3651ccc703bd580c022b8ad00cea309252d",
        ),
    ),
    Project(
        "go-humanize",
        "Go",
        "go test ./...",
        'sed -i \'s/"nd"/"th"/\' ordinals.go',
        Archive(
            "Debian",
            "golang-github-dustin-go-humanize",
            "1.0.1",
            "ac3a0d8d0eef07c75d12eddce775a8e8306dfb9783a45312597c34ff643793d8",
        ),
    ),
    Project(
        "qr-code-generator",
        "Make, Maven and Cargo in sub-folders",
        "make -C c && make -C cpp && mvn -B -o -f java test\n"
        "for crate in rust rust-no-heap; do cargo build --manifest-path $crate/Cargo.toml; done",
        "sed -i 's/pub fn encode_text/pub fn encode_words/' rust/src/lib.rs",
        Archive(
            "Debian", "qr-code-generator", "1.8.0", "2ec0a4d33d6f521c942eeaf473d42d5fe139abcfa57d2beffe10c5cf7d34ae60"
        ),
        tools=[tools.cargo],
        prepare=f"{_DEBIAN_POM} java/pom.xml",
        departure=_FROM_DEBIAN,
        failing_gate="rust-tests",
    ),
]

if __name__ == "__main__":
    for project in PROJECTS:
        if project.name in sys.argv[1:] or not sys.argv[1:]:
            started = time.monotonic()
            path = project.installed()
            print(f"{project.name:<24}{time.monotonic() - started:6.1f} s  {path}", flush=True)
