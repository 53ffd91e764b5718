title: Kimi Code CLI
source: https://github.com/MoonshotAI/kimi-code
package: npm:@moonshot-ai/kimi-code
version: 2.1.0
program: kimi
max_output: 8192
args: ["--prompt={brief}"]
env:
  KIMI_MODEL_PROVIDER_TYPE: openai
  KIMI_MODEL_NAME: "{model}"
  KIMI_MODEL_BASE_URL: "{base_url}"
  KIMI_MODEL_API_KEY: "{token}"
  KIMI_MODEL_MAX_CONTEXT_SIZE: "{context}"
  KIMI_MODEL_MAX_COMPLETION_TOKENS: "{max_output}"
  KIMI_DISABLE_TELEMETRY: "1"
  KIMI_CODE_NO_AUTO_UPDATE: "1"
