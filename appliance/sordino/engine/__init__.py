"""Runs a plan. Each of these imports only from those below it.

group.py           drives the runs of a plan that spans several repositories
open_run.py        opens a run: preflight checks, sandboxes, gateway, the opening records
loop.py            carries out the scheduler's commands in threads
journal_writer.py  records each event and each decision before anything acts on it
stopping.py        asks a run to stop, from another process
approvals/         changes that wait for people
replay/            runs a recorded run again, or compares two runs
preflight/         the checks before a run starts, resumes or is retried
requests.py        what `open_run` can be asked to do
jobs/              the work itself: attempts, candidates, gates, landing and delivery
chat/              attempts that a person steers from a terminal
briefs.py          writes what an agent is told
workflows/         compiles a workflow to a plan
project/           a repository with its config, policy, agents and endpoints
gates/             one file for each kind of gate
follow_ups/        work that goes on from an earlier attempt
context/           the objects that a run's jobs and gates share
environments/      set-up steps, and what the developer has installed
scheduler/         decides what happens next, as a pure function
"""
