description: Plan a goal, build it, review and revise it, and write the text of a pull request.
keep: true
inputs:
  goal: {description: What you want done.}
steps:
  - id: build
    plan: "{{goal}}"

  - id: review
    role: reviewer
    kind: artifact
    prompt: |
      Review a change that was made for the goal below. See it with:

          git -C "$SORDINO_REPO" diff "$SORDINO_BASE" HEAD

      Read the code around it, and run it where that settles a doubt. Look for parts of the goal that are missing,
      wrong behaviour, and new behaviour with no test. Matters of taste do not count.

      Write exactly one of these files:
      - changes.md, if something must change. For each fault, give the file, the line, what goes wrong and the remedy.
      - approved.md otherwise. Say what you checked.

      The goal:

      {{goal}}
    done_when:
      - run: if [ -e changes.md ]; then test -s changes.md && test ! -e approved.md; else test -s approved.md; fi

  - id: revise
    when: review has changes.md
    role: developer
    title: Mend what the review found
    prompt: |
      Mend the faults that /sordino/inputs/review/changes.md lists. Confirm each in the code first, and leave alone
      any that is mistaken. Add a test for each fault in behaviour. The work so far is `git diff "$SORDINO_BASE"`.

      It was done for this goal:

      {{goal}}

  - id: describe
    role: writer
    kind: artifact
    result: pull-request.md
    prompt: |
      Write pull-request.md, the text of a pull request for the change that these commands show:

          git -C "$SORDINO_REPO" log --stat "$SORDINO_BASE"..HEAD
          git -C "$SORDINO_REPO" diff "$SORDINO_BASE" HEAD

      Its first line is a title of up to 72 characters. Then say why the change is made, what it does, which tests
      cover it, and where a reader should look hardest. State only what the diff shows. Name whatever the goal or the
      model's review asks for that is still not done.

      The goal:

      {{goal}}
    done_when: [{run: test -s pull-request.md}]
