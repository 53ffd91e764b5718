"""What leaves for a site's monitoring: names, counts and times from the log, and never its content."""
