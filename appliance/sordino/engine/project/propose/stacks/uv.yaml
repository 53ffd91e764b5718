title: Python, with uv
family: python
rank: 11
markers: [uv.lock]
extends: pip
covers: &workspace {file: [pyproject.toml], key: [tool.uv.workspace]}
standalone: {}

variables:
  members: [{when: *workspace, value: " --all-packages"}]
  manifests: [{when: *workspace, value: "**/pyproject.toml"}, {value: pyproject.toml}]
  extra:
    - when: {file: [pyproject.toml], key: [project.optional-dependencies.test, project.optional-dependencies.tests,
        project.optional-dependencies.testing, project.optional-dependencies.dev]}
      value: " --extra %{match}"
  group:
    - when: {file: [pyproject.toml], key: [dependency-groups.test, dependency-groups.tests, dependency-groups.testing]}
      value: " --group %{match}"

setup:
  - run: "uv sync --locked%{members}%{extra}%{group}"
    inputs: ["%{manifests}", uv.lock, uv.toml, .python-version]
    outputs: [.venv]

notes:
  - when: {unless: {any: [{fact: own environment}, {fact: mirror}]}}
    text: it has no virtual environment, and the site has no mirror. Run `uv sync` first.
