title: Codex
source: https://github.com/openai/codex
package: npm:@openai/codex
version: 0.169.0
program: codex
protocol: responses
# Its own sandbox cannot start inside Sordino's.
args: [exec, --dangerously-bypass-approvals-and-sandbox, --skip-git-repo-check, --ephemeral, --strict-config]
stdin: "{brief_file}"
files:
  .codex/config.toml: |
    model = "{model}"
    model_provider = "sordino"
    model_context_window = {context}
    web_search = "disabled"
    check_for_update_on_startup = false
    analytics.enabled = false
    feedback.enabled = false

    [features]
    apps = false
    plugins = false
    image_generation = false
    multi_agent = false
    unbounded_connection_retries = false

    [model_providers.sordino]
    name = "Sordino"
    base_url = "{base_url}"
    env_key = "OPENAI_API_KEY"
    wire_api = "responses"
    stream_idle_timeout_ms = {timeout_ms}
chat:
  # With its daemon, it would copy itself into its home folder.
  args: [--dangerously-bypass-approvals-and-sandbox, --no-daemon]
  resume_args: [resume, --last, --all]
  message_args: ["{brief}"]
  files:
    .codex/config.toml: |
      developer_instructions = "{instructions}"
      projects."{repo}".trust_level = "trusted"
  keep: [.codex/sessions/*/*/*/*.jsonl]
  own:
    instructions:
      - path: .codex/AGENTS.md
    settings:
      - path: .codex/config.toml
        servers: mcp_servers
        leave_out:
          the site chooses the model and its provider:
            [model, model_provider, model_providers, review_model, profile, profiles, "*_base_url", forced_*]
          it needs the network: [otel, plugins, marketplaces, apps]
          it names folders or programs outside the sandbox: [projects, notify, "*_file", "*_json"]
          Sordino has its own sandbox: [sandbox_*, approval_policy]
