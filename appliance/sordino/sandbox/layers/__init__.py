"""Gives a sandbox folders that it may write to, while the originals stay as they are.

`launcher.py` runs a job with its layers. `copies.py` serves hosts that have no overlays, `kept.py` stores results
between runs, `build_caches.py` keeps a gate's build folders, and `collect.py` fetches the files that a job wrote.
"""
