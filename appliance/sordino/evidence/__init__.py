"""Reads the log: views of runs, packs, receipts, erasure and sinks."""
