"""A scripted endpoint that drives a real agent to write one file, and the results of doing so."""
