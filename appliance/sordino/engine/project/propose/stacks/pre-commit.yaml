title: pre-commit
family: pre-commit
rank: 90
markers: [.pre-commit-config.yaml]
place: root

variables:
  # That hook is about where a person commits, and fails on every run on the main branch.
  skip: [{when: {file: [.pre-commit-config.yaml], text: no-commit-to-branch}, value: "SKIP=no-commit-to-branch "}]

gates:
  - name: pre-commit
    run: "%{skip}pre-commit run --all-files --show-diff-on-failure"
    needs: {program: pre-commit, fact: hooks}
    lacking: it needs pre-commit on PATH, and the hooks that `pre-commit install-hooks` fetches.
    optional: true
