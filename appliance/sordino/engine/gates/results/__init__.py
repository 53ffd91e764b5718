"""Tells from a command's report and output whether its exit status of 0 is a pass.

`verdicts.py` decides. `reports.py` reads JUnit XML and TRX, and `no_tests.py` reads the output of test runners.
"""
