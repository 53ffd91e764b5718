"""What the command line, the server and MCP can each have done. None of them has a rule of its own."""
