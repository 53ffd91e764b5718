title: pi
source: https://github.com/earendil-works/pi
package: npm:@earendil-works/pi-coding-agent
version: 1.10.0
program: pi
args: [--print, --offline, --no-session]
stdin: "{brief_file}"
files:
  .pi/agent/settings.json: |
    {"defaultProvider": "sordino", "defaultModel": "{model}", "httpIdleTimeoutMs": {timeout_ms}}
  .pi/agent/models.json: |
    {"providers": {"sordino": {"baseUrl": "{base_url}", "api": "openai-completions", "apiKey": "{token}",
      "models": [{
        "contextWindow": {context}, "maxTokens": {max_output},
        "id": "{model}"}]}}}
