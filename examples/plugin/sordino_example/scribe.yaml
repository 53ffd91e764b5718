# Writes each prompt into NOTES.md.
program: sh
needs_endpoint: false
args: [-c, 'cat "$0" >> NOTES.md', "{prompt_file}"]
