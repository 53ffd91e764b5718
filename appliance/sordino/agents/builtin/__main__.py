"""Starts the agent. Python runs this file by its path, so the package's parent is not yet on the import path."""

import os
import sys
from importlib import import_module

parent, package = os.path.split(os.path.dirname(os.path.abspath(__file__)))
sys.path.append(parent)
import_module(f"{package}.cli").main(sys.argv[1:])
