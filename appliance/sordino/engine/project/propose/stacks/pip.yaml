# The other Python stacks extend this one. A gate finds the virtual environment's programs on PATH.
title: Python
family: python
rank: 14
markers: [pyproject.toml, setup.py, setup.cfg, Pipfile, "requirements*.txt"]

variables:
  python: [{when: {fact: environment}, value: "the virtual environment"}, {value: python3}]
  project:
    - when: {file: [pyproject.toml], key: [project.optional-dependencies.test, project.optional-dependencies.tests,
        project.optional-dependencies.testing, project.optional-dependencies.dev]}
      value: " -e '.[%{match}]'"
    - when: {file: [setup.py, setup.cfg], text: 'extras_require[\s\S]{0,2000}?\b(tests?|testing|dev)["'']? ?[:=]'}
      value: " -e '.[%{match}]'"
    - when: {any: [{file: [setup.py]}, {file: [pyproject.toml], key: [project, build-system]}]}
      value: " -e ."
  requirements: [{when: {file: [requirements.txt]}, value: " -r %{match}"}]
  for_tests:
    - when: {file: ["requirements*test*.txt", "test*requirements.txt", "requirements/test*.txt", "test*/requirements.txt",
        "requirements*dev*.txt", "dev*requirements.txt", "requirements/dev*.txt"]}
      value: " -r %{match}"
    - when: {file: [pyproject.toml], key: [dependency-groups.test, dependency-groups.tests, dependency-groups.dev]}
      value: " --group %{match}"
  newer_pip: [{when: {file: [pyproject.toml], key: [dependency-groups]}, value: " && .venv/bin/pip install -U pip"}]
  ruff: [{when: &uses_ruff {any: [{file: [ruff.toml, .ruff.toml]}, {file: [pyproject.toml], text: '^\[tool\.ruff\b'}]}, value: " ruff"}]
  flake8: [{when: &uses_flake8 {any: [{file: [.flake8]}, {file: [setup.cfg, tox.ini], text: '^\[flake8\]'}]}, value: " flake8"}]
  mypy:
    - when: &uses_mypy {any: [{file: [mypy.ini, .mypy.ini]}, {file: [pyproject.toml, setup.cfg], text: '^\[(?:tool\.)?mypy\]'}]}
      value: " mypy"
  # A linter gets the paths that the project's own command gives it. Its other files may never have passed.
  for_ruff:
    - when:
        file: &commands [Makefile, tox.ini, pyproject.toml, ".github/workflows/*.y*ml", .gitlab-ci.yml]
        text: '(?:^\t@?|^ {1,16}|run: |= "?)(?:\w+ run |python3? -m )?ruff check((?: [\w.][\w./-]*){1,20})(?: --?\w.*| \{posargs\})?"?$'
      value: " %{match}"
      paths: true
    - {value: " ."}
  for_flake8:
    - when:
        file: *commands
        text: '(?:^\t@?|^ {1,16}|run: |= "?)(?:\w+ run |python3? -m )?flake8((?: [\w.][\w./-]*){1,20})(?: --?\w.*| \{posargs\})?"?$'
      value: " %{match}"
      paths: true
  for_mypy:
    - {when: {file: [pyproject.toml, setup.cfg, mypy.ini, .mypy.ini], text: '^\[(?:tool\.)?mypy\]\n(?:[^[\n].*\n|\n)*?(?:files|packages|modules) *='}, value: ""}
    - when:
        file: *commands
        text: '(?:^\t@?|^ {1,16}|run: |= "?)(?:\w+ run |python3? -m )?mypy(?: --strict)?((?: [\w.][\w./-]*){1,20})(?: --?\w.*| \{posargs\})?"?$'
      value: " %{match}"
      paths: true
    - {when: {file: ["src/**/*.py"]}, value: " src"}
    - {value: " ."}
  start: [{when: {file: ["tests/test*.py"], unless: {file: [tests/__init__.py]}}, value: " -s tests"}]
  # Django's hashed storage renders no page without the list of files that `collectstatic` writes, which git ignores.
  static:
    - when: {file: [manage.py], installed: ["*/staticfiles.json", "*/*/staticfiles.json"], unless: {file: ["**/staticfiles.json"]}}
      value: "python3 manage.py collectstatic --noinput && "
  version_module:
    - when: {file: [pyproject.toml], text: '^(.+)$', key: [tool.setuptools_scm.version_file, tool.setuptools_scm.write_to,
        tool.hatch.build.hooks.vcs.version-file]}

generated: "%{version_module}"

setup:
  # With neither, the packages of the host's own Python are used.
  - when: {any: [{fact: own environment}, {fact: mirror}], unless: {file: [Pipfile]}}
    run: "python3 -m venv .venv%{newer_pip} && .venv/bin/pip install%{project}%{requirements}%{for_tests} pytest%{ruff}%{flake8}%{mypy}"
    inputs: [pyproject.toml, setup.py, setup.cfg, "*requirements*.txt", "requirements/*.txt", "test*/requirements.txt", "constraints*.txt"]
    outputs: [.venv]
  - when: {file: [Pipfile.lock], any: [{fact: own environment}, {fact: mirror}]}
    run: PIPENV_VENV_IN_PROJECT=1 pipenv install --dev --deploy
    inputs: [Pipfile, Pipfile.lock]
    outputs: [.venv]

gates:
  - name: tests
    when:
      all:
        - &has_tests
          any:
            - file: ["test_*.py", "*_test.py", "test*/**/test*.py", "test*/**/*_test.py", "*/test*/**/test*.py",
                "*/test_*.py", "*/tests.py", "src/**/test_*.py", "*/*/tests/**/test*.py"]
            - {file: [pytest.ini, pyproject.toml, setup.cfg, tox.ini], text: '^\[(?:tool[.:])?pytest\b'}
        - any:
            - file: [pytest.ini, conftest.py, "*/conftest.py"]
            - {file: ["*.toml", "*.cfg", "*.ini", setup.py, Pipfile, "*requirements*.txt", "requirements/*.txt"], text: pytest}
    # A workspace has no __pycache__, so the bytecode is kept as a cache. Git ignores the report's folder.
    run: &pytest "%{static}PYTHONPYCACHEPREFIX=~/.cache/bytecode python3 -m pytest -q --junitxml=.pytest_cache/junit.xml"
    junit: .pytest_cache/junit.xml
    caches: ["~/.cache/bytecode"]
    needs: &has_pytest {any: [{module: pytest}, {fact: mirror}]}
    lacking: &no_pytest "%{python} does not seem to have pytest. Install the project as its README says."
  - name: tests
    when: {file: [manage.py], text: DJANGO_SETTINGS_MODULE}
    run: "%{static}python3 manage.py test"
  - name: tests
    when: {file: [Makefile], text: '^test *:(?!=)', all: [*has_tests]}
    run: make test
  - name: tests
    when: {file: ["test*.py", "tests/test*.py"], text: '^(?:import|from) unittest\b', unless: {module: pytest}}
    run: "python3 -m unittest discover%{start}"
  - name: tests
    when: *has_tests
    run: *pytest
    junit: .pytest_cache/junit.xml
    caches: ["~/.cache/bytecode"]
    needs: *has_pytest
    lacking: *no_pytest

  # A linter from outside the project's environment may be of another version, and fail code that the project accepts.
  - name: lint
    when: *uses_ruff
    run: "ruff check --no-fix%{for_ruff}"
    needs: {any: [{module: ruff}, {program: ruff, unless: {fact: environment}}]}
    lacking: "%{python} does not seem to have ruff."
    optional: true
  - name: lint
    when: *uses_flake8
    run: "flake8 --extend-exclude=.venv,venv,env%{for_flake8}"
    needs: {any: [{module: flake8}, {program: flake8, unless: {fact: environment}}]}
    lacking: "%{python} does not seem to have flake8."
    optional: true
  - name: types
    when: *uses_mypy
    run: "mypy%{for_mypy}"
    caches: [.mypy_cache]
    needs: {any: [{module: mypy}, {program: mypy, unless: {fact: environment}}]}
    lacking: "%{python} does not seem to have mypy."
    optional: true

notes:
  - when: {file: [setup.py, pyproject.toml], text: 'Extension\(|ext[-_]modules|maturin|scikit[-_]build|mesonpy'}
    text: it has compiled modules, which the gate does not build. Begin the gate with the command that builds them.
