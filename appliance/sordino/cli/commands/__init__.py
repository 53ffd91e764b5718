"""One module for each command, or for a few that belong together. main.py loads a module when it is needed."""
