"""Attempts that a person steers from a terminal. They are gated, approved and landed like any other.

session.py  runs one attempt, and asks what is to become of it
person.py   what the engine needs from the terminal
folder.py   the files and the conversation, which outlive the attempt
"""
