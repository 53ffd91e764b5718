title: Swival
source: https://github.com/swival/swival
package: pypi:swival
version: 1.0.48
program: swival
context: 131072
args:
  - --yolo
  - --provider=generic
  - --base-url={base_url}
  - --api-key={token}
  - --model={model}
  - --provider-timeout={timeout}
  - --max-context-tokens={context}
  - --no-history
  - --no-continue
stdin: "{brief_file}"
env:
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
droppings: [/.swival/]
