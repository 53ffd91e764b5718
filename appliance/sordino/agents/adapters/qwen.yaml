title: Qwen Code
source: https://github.com/QwenLM/qwen-code
package: npm:@qwen-code/qwen-code
version: 0.24.4
program: qwen
args: [--yolo, --auth-type=openai, "--model={model}", "--openai-base-url={base_url}", --exclude-tools=web_fetch]
stdin: "{brief_file}"
files:
  .qwen/settings.json: |
    {"general": {"enableAutoUpdate": false}, "privacy": {"usageStatisticsEnabled": false},
     "model": {"generationConfig": {
       "contextWindowSize": {context},
       "timeout": {timeout_ms}}}}
