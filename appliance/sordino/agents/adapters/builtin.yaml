# Sordino's own agent. It needs nothing but a model server.
title: The built-in agent
program: "{python}"
args: [-I, -S, "{script}", "{brief_file}"]
