# Runs the prompt as a shell script, with no model.
program: sh
args: ["{prompt_file}"]
internal: true
needs_endpoint: false
chat:
  args: [-i]
