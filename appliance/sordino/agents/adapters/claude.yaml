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
