"""What may happen in a run, by the version of the rules that it began under."""
