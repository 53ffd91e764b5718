title: opencode
source: https://github.com/anomalyco/opencode
package: npm:opencode-ai
version: 1.18.33
program: opencode
args: [run, --auto, --pure, --title=task]
stdin: "{brief_file}"
env:
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_DISABLE_MODELS_FETCH: "1"
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
  OPENCODE_DISABLE_DEFAULT_PLUGINS: "1"
  npm_config_offline: "true"  # It installs its plugin library at each first start.
files:
  .config/opencode/opencode.json: |
    {"model": "sordino/{model}", "small_model": "sordino/{model}", "enabled_providers": ["sordino"],
     "share": "disabled", "snapshot": false, "permission": {"webfetch": "deny", "websearch": "deny"},
     "provider": {"sordino": {"npm": "@ai-sdk/openai-compatible", "models": {"{model}": {
       "limit": {"context": {context}, "output": {max_output}}
       }},
       "options": {"baseURL": "{base_url}", "apiKey": "{token}", "timeout": {timeout_ms}}}}}
chat:
  # With no value, each of these would take `run` for one.
  args: [--auto=true, --pure=true]
  resume_args: [--continue=true]
  # Its interface ignores --prompt when it continues a conversation.
  message_args: [run, "{brief}"]
  exits_after_message: true
  files:
    .config/opencode/opencode.json: |
      {"instructions": ["{instructions_file}"]}
  keep: [.local/share/opencode/opencode.db*]
  own:
    instructions:
      - path: .config/opencode/AGENTS.md
      - {path: .config/opencode/commands/*.md, optional: true}
    settings:
      - path: .config/opencode/opencode.json
        servers: mcp
        leave_out:
          the site chooses the model and its provider: ["*model", provider, "*_providers"]
          it needs the network: [plugin, autoupdate, enterprise]
      - path: .config/opencode/opencode.jsonc
        to: .config/opencode/opencode.json
        optional: true
        servers: mcp
        leave_out:
          the site chooses the model and its provider: ["*model", provider, "*_providers"]
          it needs the network: [plugin, autoupdate, enterprise]
      - path: .config/opencode/tui.json
        optional: true
        leave_out:
          it needs the network: [plugin]
