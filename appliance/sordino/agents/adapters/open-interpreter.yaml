# It imports pkg_resources, so install setuptools<81 beside it.
title: Open Interpreter
source: https://github.com/OpenInterpreter/open-interpreter
package: pypi:open-interpreter
version: 0.4.3
program: interpreter
context: 131072
max_output: 8192
args:
  - --stdin
  - --auto_run
  - --offline
  - --disable_telemetry
  - --model=openai/{model}
  - --api_base={base_url}
  - --api_key={token}
  - --context_window={context}
  - --max_tokens={max_output}
  - --no-llm_supports_functions
stdin: "{home}/line"  # It reads one line only.
env:
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
files:
  line: |
    Your task is in the file {brief_file}. Read all of that file, then do what it says.
trial:
  act: {text: "```shell\n{command}\n```\n"}
