"""The texts and git objects that are stored beside the log."""
