"""Gates: the checks that a change must pass before it lands.

`interface.py` defines what a gate is. Every other file here is one kind of gate, and is found by listing this folder.
The subfolders hold the parts that are too large for one file.
"""
