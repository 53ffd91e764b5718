"""Answers a model request with the reply that an identical request got in an earlier run."""
