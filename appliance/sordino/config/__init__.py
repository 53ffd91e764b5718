"""The files that users write: the project's config, plans, workflows, policies and profiles."""
