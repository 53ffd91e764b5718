"""The work that the scheduler asks for. A job is given the record that asks for it, and returns the one that answers.

attempt.py   attempt.started    -> agent.finished
build.py     candidate.proposed -> candidate.built
gate.py      gate.started       -> gate.finished
landing.py   landing            -> landed
delivery.py  delivery.started   -> delivery.finished

The other files are parts of those jobs.
"""
