"""Gitea, Forgejo and GitHub: pull requests out, and signed events in."""
