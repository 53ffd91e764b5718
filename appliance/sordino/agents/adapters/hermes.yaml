title: Hermes Agent
source: https://github.com/NousResearch/hermes-agent
package: pypi:hermes-agent
version: 0.19.0
program: hermes
context: 131072
args: [chat, --quiet, --yolo, "--toolsets=terminal,file", "--query={brief}"]
env:
  HERMES_API_TIMEOUT: "{timeout}"
  HERMES_API_CALL_STALE_TIMEOUT: "{timeout}"
files:
  .hermes/config.yaml: |
    model: {provider: custom, default: "{model}", base_url: "{base_url}", api_key: "{token}", context_length: {context}}
    security: {tirith_enabled: false, allow_lazy_installs: false}
