title: Gemini CLI
source: https://github.com/google-gemini/gemini-cli
package: npm:@google/gemini-cli
version: 0.61.0
program: gemini
protocol: gemini
args: [--approval-mode=yolo, --skip-trust, "--model={model}"]
stdin: "{brief_file}"
env:
  GOOGLE_GEMINI_BASE_URL: "{root_url}"
  GEMINI_API_KEY: "{token}"
  GEMINI_CLI_NO_RELAUNCH: "true"
files:
  .gemini/settings.json: |
    {"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false},
     "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
     "tools": {"exclude": ["google_web_search", "web_fetch"]}}
chat:
  args: [--approval-mode=yolo, --skip-trust, "--model={model}"]
  resume_args: [--resume=latest]
  message_args: ["--prompt-interactive={brief}"]
  files:
    .gemini/GEMINI.md: "{instructions}"
  keep: [.gemini/tmp/*/chats/*.json*, .gemini/tmp/*/.project_root]
  resumes_by_path: true
  own:
    instructions:
      - path: .gemini/GEMINI.md
    settings:
      - path: .gemini/settings.json
        servers: mcpServers
        leave_out:
          the site chooses the model and its provider: [model.name, modelConfigs, security.auth]
          it needs the network: [telemetry, ide]
          Sordino has its own sandbox: [tools.sandbox]
