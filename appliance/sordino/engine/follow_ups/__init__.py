"""Work that goes on from an earlier attempt, in the same run or in a later one.

earlier_work.py  chooses the files that an attempt starts from
takeover.py      what a new run takes from an old one
words.py         what the next agent is told
questions.py     finds the question with which an agent ended
authorship.py    tells whose lines landed
"""
