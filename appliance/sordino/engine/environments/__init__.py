"""Decides what agents and gates get besides their tree: dependencies, tools' caches and generated files.

provider.py             the environment for one tree
inputs.py               which steps a tree needs, and which of its manifests no step reads
steps.py                runs a set-up step, and keeps its outputs
environment.py          an environment's layers and variables, as a job gets them
installed.py            finds what the developer has installed
outdated.py             remembers which tree an installation was for
virtual_environments.py finds Python's, wherever their tools keep them
manifests.py            reads the dependencies out of manifests and lock files
"""
