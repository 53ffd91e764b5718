description: Review the commits since a base, and write a report. It changes nothing.
inputs:
  base: {description: "The branch, tag or commit to compare with.", kind: commit, default: HEAD~1}
  goal: {description: "What the change is for, or what to look at.", default: ""}
steps:
  - id: changes
    run: |
      if git diff --quiet "$INPUT_BASE...HEAD"; then
        echo "Nothing is committed since $INPUT_BASE. Name an earlier commit with --input base=REF."
        exit 1
      fi
      git diff "$INPUT_BASE...HEAD" >"$SORDINO_OUT/changes.diff"
      git log --format='%h %s' "$INPUT_BASE..HEAD"
      git diff --stat "$INPUT_BASE...HEAD"

  - id: review
    role: reviewer
    kind: artifact
    result: review.md
    prompt: |
      Review the change in /sordino/inputs/changes/changes.diff. The repository already has it applied.

      Read the code around each part, and its callers. Look for wrong behaviour, unchecked input, lost errors, broken
      callers, and new behaviour with no test. Confirm each fault before you report it, by running the code if you can.

      Write review.md. Open with one line that says whether the change is fit to merge. Then list the faults, the worst
      first, each with its file and line, an input that shows it, and the remedy. End with what you did not check.

      {{goal}}
    done_when: [{run: test -s review.md}]
