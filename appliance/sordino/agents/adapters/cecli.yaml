title: cecli
source: https://github.com/dwash96/cecli
package: pypi:cecli-dev
version: 1.10.0
program: cecli
context: 131072
max_output: 8192
args:
  - --model=openai/{model}
  - --message-file={brief_file}
  - --edit-format=whole
  - --yes-always
  - --timeout={timeout}
  - --openai-api-base={base_url}
  - --model-metadata-file={home}/model.json
  - --no-check-update
  - --no-show-release-notes
  - --no-show-model-warnings
  - --no-detect-urls
  - --disable-playwright
  - --no-auto-commits
  - --no-dirty-commits
  - --no-gitignore
  - --no-auto-lint
  - --no-suggest-shell-commands
  - --no-tui
  - --no-pretty
  - --no-fancy-input
env:
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
  BROWSER: "true"
files:
  model.json: |
    {"openai/{model}": {"litellm_provider": "openai", "mode": "chat", "max_input_tokens": {context},
      "max_output_tokens": {max_output}, "input_cost_per_token": 0, "output_cost_per_token": 0}}
droppings: [/.cecli/]
trial:
  act: {text: "{path}\n```\n{content}\n```\n"}
