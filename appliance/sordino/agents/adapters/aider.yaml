title: Aider
source: https://github.com/Aider-AI/aider
package: pypi:aider-chat
version: 0.86.2
program: aider
context: 32768
max_output: 4096
args:
  - --model=openai/{model}
  - --message-file={brief_file}
  - --yes-always
  - --timeout={timeout}
  # This outranks a .env file in the repository, which aider would otherwise obey.
  - --openai-api-base={base_url}
  # Nothing that would try an outside host. Without the metadata file, aider downloads a price list.
  - --model-metadata-file={home}/model.json
  - --no-analytics
  - --no-check-update
  - --no-show-release-notes
  - --no-show-model-warnings
  - --no-detect-urls
  - --disable-playwright
  # Otherwise it pays for summaries of a chat that ends with this task.
  - --max-chat-history-tokens={context}
  # Sordino commits and gates.
  - --no-auto-commits
  - --no-dirty-commits
  - --no-gitignore
  - --no-auto-lint
  - --no-suggest-shell-commands
  - --no-pretty
  - --no-fancy-input
  - --chat-history-file={home}/chat.md
  - --input-history-file={home}/input
env:
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
  BROWSER: "true"
files:
  model.json: |
    {"openai/{model}": {"litellm_provider": "openai", "mode": "chat", "max_input_tokens": {context},
      "max_output_tokens": {max_output}, "input_cost_per_token": 0, "output_cost_per_token": 0}}
droppings: [".aider.tags.cache.*/", ".aider.chat.history.md", ".aider.input.history"]
chat:
  args:
    - --model=openai/{model}
    - --yes-always
    - --timeout={timeout}
    - --openai-api-base={base_url}
    - --model-metadata-file={home}/model.json
    - --no-analytics
    - --no-check-update
    - --no-show-release-notes
    - --no-show-model-warnings
    - --no-detect-urls
    - --disable-playwright
    - --no-auto-commits
    - --no-dirty-commits
    - --no-gitignore
    - --chat-history-file={home}/.aider-chat/chat.md
    - --input-history-file={home}/.aider-chat/input.md
    - --read={instructions_file}
  resume_args: [--restore-chat-history]
  message_args: ["--message-file={brief_file}"]
  exits_after_message: true
  keep: [.aider-chat/*.md]
  own:
    settings:
      - path: .aider.conf.yml
        leave_out:
          the site chooses the model and its provider:
            ["*model", model-*, alias, openai-*, anthropic-*, api-key, set-env, env-file]
          it names files outside the sandbox: [read, file, load, "*-file", aiderignore]
          Sordino sets it: [message, "*commits", gitignore, analytics*, check-update, gui, browser]
trial:
  act: {text: "{path}\n```\n{content}\n```\n"}
