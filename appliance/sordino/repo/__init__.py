"""Git: the user's checkout, the runner's private git directory, and the workspaces that sandboxes get."""
