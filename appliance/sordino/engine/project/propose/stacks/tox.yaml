title: Python, with tox
family: python
rank: 13
markers: [tox.ini, tox.toml, pyproject.toml]
extends: pip
when:
  all:
    - any:
        - {file: [tox.ini], text: '^\[testenv\]'}
        - {file: [tox.toml]}
        - {file: [pyproject.toml], key: [tool.tox]}
    # Its environments must be there, or be possible to build. pytest in the developer's own environment is quicker.
    - any: [{installed: [".tox/py", ".tox/py3*", ".tox/3.*"]}, {fact: mirror, program: tox}]
  unless: {fact: environment, module: pytest}

variables:
  environment: [{when: {installed: [".tox/py", ".tox/py3[0-9][0-9]", ".tox/py3*", ".tox/3.*"]}}, {value: py}]
  # tox installs the changed code on each run. pip would need an index to build it from an sdist, and needs none for a wheel.
  wheel:
    - value: " -x testenv.package=wheel"
      when:
        file: [tox.ini]
        any: [{file: [setup.py]}, {file: [pyproject.toml], key: [project, build-system]}]
        unless:
          file: [tox.ini]
          text: '(?i)^skipsdist *= *true|^\[testenv\]\n(?:[^[\n].*\n|\n)*?(?:package *=|(?:skip_install|use_?develop) *= *true)'

setup:
  - run: "tox run -e %{environment}%{wheel} --notest"
    inputs: [tox.ini, tox.toml, pyproject.toml, setup.py, setup.cfg, "*requirements*.txt", "requirements/*.txt"]
    outputs: [.tox]

gates:
  - name: tests
    run: "tox run -e %{environment}%{wheel}"
    needs: {program: tox}
    lacking: tox is not on PATH.
