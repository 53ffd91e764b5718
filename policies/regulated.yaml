# For regulated work. Write a policy with `extends: regulated`, and list your reviewers under `people`.
extends: baseline
roles:
  reviewer: {may: [approve]}
deny_paths: [".gitmodules", "**/CODEOWNERS"]
max_change: {files: 100, lines: 5000}
approvals:
  - paths: ["deploy/**", "infra/**", "**/migrations/**", "**/Dockerfile", "**/*.tf"]
    role: reviewer
  - paths: ["**/requirements*.txt", "**/pyproject.toml", "**/package*.json", "**/go.mod", "**/Cargo.toml", "**/*.lock"]
    role: reviewer
budgets:
  attempt: {tokens: 10000000}
  run: {tokens: 100000000}
secrets: {changes: true}
growth: {warn: 100000, restart: 160000}
sign_commits: true
require_independence: true
