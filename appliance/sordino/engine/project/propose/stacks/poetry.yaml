title: Python, with Poetry
family: python
rank: 12
markers: [pyproject.toml]
when: {any: [{file: [poetry.lock]}, {file: [pyproject.toml], key: [tool.poetry]}]}
extends: pip

variables:
  group:
    - when: {file: [pyproject.toml], text: '^\[tool\.poetry\.group\.(tests?|testing|dev)\]\s+optional *= *true'}
      value: " --with %{match}"

setup:
  # Poetry refuses a lock file that does not match pyproject.toml.
  - when: {any: [{fact: own environment}, {fact: mirror}]}
    run: "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction%{group}"
    inputs: [pyproject.toml, poetry.lock, poetry.toml]
    outputs: [.venv]
