title: Nanocoder
source: https://github.com/Nano-Collective/nanocoder
package: npm:@nanocollective/nanocoder
version: 1.30.0
program: nanocoder
context: 128000
args: [--mode, yolo, --trust-directory, --plain, --context-max, "{context}", run, "{brief}"]
env:
  NANOCODER_PROVIDERS_FILE: "{home}/providers.json"
files:
  providers.json: |
    [{"name": "sordino", "baseUrl": "{base_url}", "apiKey": "{token}", "models": ["{model}"],
      "requestTimeout": {timeout_ms}, "socketTimeout": {timeout_ms}, "disabledTools": ["web_search", "fetch_url"]}]
droppings: [/.nanocoder/tasks.json]
