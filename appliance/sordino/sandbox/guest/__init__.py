"""Code that is also sent into containers and hosted sandboxes. It needs only the standard library of Python 3.9."""
