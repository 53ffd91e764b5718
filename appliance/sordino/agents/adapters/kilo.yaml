title: Kilo CLI
source: https://github.com/Kilo-Org/kilocode
package: npm:@kilocode/cli
version: 7.7.7
program: kilo
args: [run, --auto, --pure, --title=task]
stdin: "{brief_file}"
env:
  KILO_TELEMETRY_LEVEL: "off"
  KILO_DISABLE_AUTOUPDATE: "1"
  KILO_DISABLE_MODELS_FETCH: "1"
  KILO_DISABLE_LSP_DOWNLOAD: "1"
  KILO_DISABLE_DEFAULT_PLUGINS: "1"
  npm_config_offline: "true"  # It installs its plugin library at each first start.
files:
  .config/kilo/kilo.json: |
    {"model": "sordino/{model}", "small_model": "sordino/{model}", "enabled_providers": ["sordino"],
     "share": "disabled", "snapshot": false, "permission": {"webfetch": "deny", "websearch": "deny"},
     "provider": {"sordino": {"npm": "@ai-sdk/openai-compatible", "models": {"{model}": {
       "limit": {"context": {context}, "output": {max_output}}
       }},
       "options": {"baseURL": "{base_url}", "apiKey": "{token}", "timeout": {timeout_ms}}}}}
