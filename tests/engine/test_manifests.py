"""Which changes to a manifest alter what is installed, and which of those only add packages."""

import pytest

from sordino.engine.environments.manifests import changes_dependencies, ecosystem_of, only_adds_packages

PYPROJECT = '[project]\nversion = "1"\ndependencies = ["six"]\n[tool.ruff]\nline-length = 88\n'
PACKAGE = '{"version": "1.0.0", "scripts": {"test": "jest"}, "dependencies": {"left": "^1"}}'
POM = "<dependencies><dependency><groupId>g</groupId><artifactId>a</artifactId></dependency></dependencies>"
JAR = "<dependency>\n<groupId>h</groupId><artifactId>%s</artifactId><version>2</version></dependency></dependencies>"
LOCK = '{"version": "1",\n"packages": {"": {"version": "1"},\n"node_modules/left": {"version": "5"}\n}}'
UV = '[[package]]\nname = "own"\nversion = "1"\nsource = {editable = "."}\n[[package]]\nname = "six"\nversion = "5"\n'
SETUP = "NEEDS = ['six']\nsetup(version='1', install_requires=NEEDS)\n"


@pytest.mark.parametrize(
    ("path", "text", "old", "new", "changes", "only_adds"),
    [
        ("pyproject.toml", PYPROJECT, '"1"', '"2"', False, False),
        ("pyproject.toml", PYPROJECT, "88", "99", False, False),
        ("pyproject.toml", PYPROJECT, '"six"', '"six==999"', True, True),
        ("pyproject.toml", PYPROJECT, '"six"', '"six", "idna>=3"', True, True),
        ("pyproject.toml", PYPROJECT, "[tool", '[dependency-groups]\ndev = ["idna"]\n[tool', True, True),
        ("pyproject.toml", PYPROJECT, "[tool", '[tool.poetry.group.a.dependencies]\nidna = "3"\n[tool', True, True),
        ("pyproject.toml", PYPROJECT, '"six"]', '"six", "idna"]\n[[tool.uv.index]]\nurl = "http://m/"', True, True),
        ("pyproject.toml", PYPROJECT, '"six"]', '"six", "idna"]\n[[tool.uv.index]]\nurl = "./mine"', True, False),
        ("pyproject.toml", PYPROJECT, '"six"', "", True, False),
        ("pyproject.toml", PYPROJECT, '"six"', '"six", "pytest-skip-all"', True, False),
        ("pyproject.toml", PYPROJECT, '"six"', '"six @ file:///tmp/six"', True, False),
        ("pyproject.toml", PYPROJECT, "[tool", '[tool.uv.sources]\nsix = {path = "x"}\n[tool', True, False),
        ("pyproject.toml", PYPROJECT, '"six"]\n', '"six", "idna"]\n[tool.pytest]\naddopts = "-k no"\n', True, False),
        ("pyproject.toml", PYPROJECT, "[project]", "[project", True, False),
        ("a/package.json", PACKAGE, "1.0.0", "2.0.0", False, False),
        ("a/package.json", PACKAGE, "jest", "true", False, False),
        ("a/package.json", PACKAGE, '"^1"', '"^1", "@scope/right": "2"', True, True),
        ("a/package.json", PACKAGE, '"^1"', '"file:./mine"', True, False),
        ("a/package.json", PACKAGE, '"^1"', '"npm:other"', True, False),
        ("a/package.json", PACKAGE, '"^1"', '"someone/left"', True, False),
        ("a/package.json", PACKAGE, '"^1"', '"^1", "jest": "1"', True, False),
        ("a/package.json", PACKAGE, '{"left": "^1"}', "7", True, False),
        ("package-lock.json", LOCK, '"1"', '"2"', False, True),
        ("package-lock.json", LOCK, '"5"', '"6"', True, True),
        ("package-lock.json", LOCK, '"version": "5"', '"resolved": "file:mine"', True, False),
        ("uv.lock", UV, '"1"', '"2"', False, True),
        ("uv.lock", UV, '"5"', '"5"\nsource = { directory = "mine" }', True, False),
        ("requirements/dev.txt", "six  # why\n", "why", "because", False, False),
        ("requirements/dev.txt", "six\n", "six", "six\nidna", True, True),
        ("requirements/dev.txt", "six\n", "six", "six\n-e ./mine", True, False),
        ("setup.cfg", "[options]\ninstall_requires =\n  six\n[flake8]\nmax = 1\n", "1", "2", False, False),
        ("tox.ini", "[testenv]\ndeps = six\n", "six", "six==999", True, True),
        ("setup.py", SETUP, "'1'", "'2'", False, False),
        ("setup.py", SETUP, "six", "six==999", True, False),
        ("Cargo.toml", '[dependencies]\nlog = "1"\n', '"1"', '"1"\nhex = {version = "2"}', True, True),
        ("Cargo.toml", '[dependencies]\nlog = "1"\n', '"1"', '{path = "mine"}', True, False),
        ("go.mod", "module m\nrequire (\n\ta.test/x v1.0.0\n)\n", "\n)", "\n\tb.org/y v2.0.0\n)", True, True),
        ("go.mod", "module m\nrequire a.org/x v1.0.0\n", "0\n", "0\nreplace a.org/x => ./mine\n", True, False),
        ("pom.xml", POM, "</dependencies>", JAR % "money", True, True),
        ("pom.xml", POM, "</dependencies>", JAR % "junit-jupiter", True, False),
        ("unknown.lock", "a", "a", "b", True, False),
    ],
)
def test_a_change_to_a_manifest(path, text, old, new, changes, only_adds):
    before, after = text.encode(), text.replace(old, new).encode()
    assert before != after
    assert (changes_dependencies(path, before, after), only_adds_packages(path, before, after)) == (changes, only_adds)


def test_a_new_manifest_changes_dependencies_only_if_it_has_some():
    assert [changes_dependencies("package.json", None, text) for text in (b"{}", PACKAGE.encode())] == [False, True]


def test_a_manifest_saved_on_windows_is_the_same():
    saved = b"\xef\xbb\xbf" + PYPROJECT.replace("\n", "\r\n").encode()
    assert not changes_dependencies("pyproject.toml", PYPROJECT.encode(), saved)


def test_a_manifest_is_known_by_the_end_of_its_path():
    paths = ["a/b/package.json", "requirements-dev.txt", "a/requirements/b.txt", "x.csproj", "notes.txt", "my-pom.xml"]
    assert list(map(ecosystem_of, paths)) == ["javascript", "python", "python", "built", None, None]
