"""The cryptography and the log's format. Nothing here reads a file or knows what a run is."""
