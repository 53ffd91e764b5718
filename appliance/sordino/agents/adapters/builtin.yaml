# Sordino's own agent. It needs nothing but a model server.
title: The built-in agent
program: "{python}"
args: [-I, -S, "{script}", "{brief_file}"]
chat:
  args: [-I, -S, "{script}", --chat]
  resume_args: [--resume]
  message_args: [--message-file, "{brief_file}"]
  env:
    SORDINO_INSTRUCTIONS: "{instructions_file}"
  keep: [.sordino-chat/*.json]
