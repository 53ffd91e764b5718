# Writes each prompt into NOTES.md.
program: sh
args: [-c, 'cat "$0" >> NOTES.md', "{prompt_file}"]
