"""Connects a chat's agent to the user's terminal. The agent has a terminal of its own, and never holds the user's.

relay.py       copies keys one way and output the other, and restores the user's terminal
sequences.py   splits the agent's output into text and escape sequences
allowed.py     decides which sequences pass, and remembers how to undo them
keys.py        finds Ctrl-Z and the terminal's answers among the keys
transcript.py  turns the session into plain text
watcher.py     restores the terminal if Sordino is killed
"""
