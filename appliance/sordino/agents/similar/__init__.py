"""Finds earlier work that resembles a task, with a sentence model."""

import os

# NumPy reads this as it loads. Its threads spin as they wait, which is many times slower while agents use the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
