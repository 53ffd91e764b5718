title: Crush
source: https://github.com/charmbracelet/crush
package: conda-forge:crush
version: 0.46.1
program: crush
context: 131072
max_output: 8192
args: [run, --quiet, "--data-dir={home}/data"]
stdin: "{brief_file}"
files:
  .config/crush/crush.json: |
    {"options": {"disable_metrics": true, "disable_provider_auto_update": true, "disable_default_providers": true,
       "disabled_tools": ["fetch", "agentic_fetch", "download", "sourcegraph"]},
     "models": {"large": {"provider": "sordino", "model": "{model}"},
       "small": {"provider": "sordino", "model": "{model}"}},
     "providers": {"sordino": {"type": "openai-compat", "base_url": "{base_url}", "api_key": "{token}",
       "models": [{"id": "{model}", "name": "sordino", "context_window": {context}, "default_max_tokens": {max_output}}]}}}
droppings: [/.crush/]
