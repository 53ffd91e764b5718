title: Claude Code
source: https://github.com/anthropics/claude-code
package: npm:@anthropic-ai/claude-code
version: 2.1.328
program: claude
protocol: messages
args:
  - --print
  - --model={model}
  - --dangerously-skip-permissions
  - --no-session-persistence
  # The first runs on Anthropic's servers, and the second cannot leave the sandbox.
  - --disallowed-tools=WebSearch,WebFetch
stdin: "{brief_file}"
env:
  ANTHROPIC_BASE_URL: "{root_url}"
  ANTHROPIC_DEFAULT_HAIKU_MODEL: "{model}"
  ANTHROPIC_DEFAULT_SONNET_MODEL: "{model}"
  ANTHROPIC_DEFAULT_OPUS_MODEL: "{model}"
  ANTHROPIC_DEFAULT_FABLE_MODEL: "{model}"
  CLAUDE_CODE_SUBAGENT_MODEL: "{model}"
  CLAUDE_CODE_MAX_CONTEXT_TOKENS: "{context}"
  CLAUDE_CODE_MAX_OUTPUT_TOKENS: "{max_output}"
  API_TIMEOUT_MS: "{timeout_ms}"
  CLAUDE_STREAM_IDLE_TIMEOUT_MS: "{timeout_ms}"
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
  CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS: "1"
  # It changes with each request, which defeats a local server's prompt cache.
  CLAUDE_CODE_ATTRIBUTION_HEADER: "0"
droppings: [/.claude/settings.local.json]
chat:
  args:
    - --disallowed-tools=WebSearch,WebFetch
    - --model={model}
    - --dangerously-skip-permissions
    - --append-system-prompt-file={instructions_file}
  resume_args: [--continue]
  message_args: ["{brief}"]
  env:
    # It asks whether it may use a key, but not a token.
    ANTHROPIC_API_KEY: ""
    ANTHROPIC_AUTH_TOKEN: "{token}"
    # Its notes would not be kept.
    CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1"
    # Each of these would call the model unasked.
    CLAUDE_CODE_DISABLE_TERMINAL_TITLE: "1"
    CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "false"
    CLAUDE_CODE_ENABLE_AWAY_SUMMARY: "0"
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
  files:
    .claude.json: |
      {"hasCompletedOnboarding": true, "projects": {"{repo}": {"hasTrustDialogAccepted": true}}}
    .claude/settings.json: |
      {"skipDangerousModePermissionPrompt": true}
  keep: [.claude/projects/*/*.jsonl]
  resumes_by_path: true
  own:
    instructions:
      - path: .claude/CLAUDE.md
      - {path: .claude/rules/*.md, optional: true}
      - {path: .claude/commands/*.md, optional: true}
    settings:
      - path: .claude/settings.json
        leave_out:
          the site chooses the model and its provider:
            - "*[mM]odel"
            - availableModels
            - modelOverrides
            - apiKeyHelper
            - aws*
            - forceLogin*
            - env.ANTHROPIC_*
            - env.AWS_*
            - env.CLAUDE_CODE_USE_*
            - env.*_MODEL
            - env.*_PROXY
            - env.*_proxy
          it needs the network: [enabledPlugins, extraKnownMarketplaces, otelHeadersHelper, env.OTEL_*]
          Sordino has its own sandbox: [sandbox]
      - {path: .claude.json, optional: true, only: [mcpServers, theme, editorMode], servers: mcpServers}
      - {path: .claude/keybindings.json, optional: true}
