"""Proposes a first sordino.yaml, from the files that a repository tracks. None of the repository's code is run.

stacks/         one data file for each kind of project, with its set-up step and its gates
stack.py        the format of those files
folder.py       tests a stack's conditions on one folder
projects.py     finds the projects in a repository
proposal.py     turns the projects into steps, gates and notes
paths.py        which files concern each project of a monorepo
config_text.py  writes the proposal as YAML
hooks.py        the git hooks that will not run
codeowners.py   the policy that a CODEOWNERS file implies
"""
