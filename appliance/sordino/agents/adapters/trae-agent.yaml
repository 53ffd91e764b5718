title: Trae Agent
source: https://github.com/bytedance/trae-agent
no_package: it is installed from its repository
program: trae-cli
max_output: 8192
args: [run, "--file={brief_file}", "--config-file={home}/trae.yaml", "--trajectory-file={home}/trajectory.json"]
files:
  # Its provider `openai` speaks responses. This one speaks chat, to any address.
  trae.yaml: |
    agents:
      trae_agent:
        enable_lakeview: false
        model: sordino
        max_steps: 200
        tools: [bash, str_replace_based_edit_tool, sequentialthinking, task_done]
    model_providers:
      sordino: {provider: openrouter, base_url: "{base_url}", api_key: "{token}"}
    models:
      sordino: {model_provider: sordino, model: "{model}", max_tokens: {max_output}, temperature: 0.5, top_p: 1, top_k: 0,
        max_retries: 3, parallel_tool_calls: false}
trial:
  end: {tool: task_done}
