description: Move one dependency to a new version, mend what that breaks, and write the text of a pull request.
keep: true
inputs:
  package: {description: The dependency's name.}
  version: {description: The version to move to.}
  test:
    description: The command that installs the pinned dependencies and runs the tests.
    kind: command
    gate: tests
steps:
  # Where the tests fail already, they can say nothing about the upgrade.
  - id: before
    run: sh -c "$INPUT_TEST"

  - id: upgrade
    role: developer
    title: Upgrade {{package}} to {{version}}
    attempts: 3
    prompt: |
      Upgrade the dependency {{package}} to version {{version}}.

      Change every place that declares or pins it. Update a lock file with the project's own tool, and never make up a
      hash. There is no internet: use the package mirror or the vendored packages, if there are any. Leave other
      dependencies as they are, unless the new version needs them moved.

      Then find each use of {{package}}, and adapt those that the new version breaks. This command runs the tests:

      {{test}}

  - id: mend
    loop:
      max: 3
      until: tests passed
      steps:
        - id: tests
          run: sh -c "$INPUT_TEST"

        - id: fix
          role: developer
          title: Adapt to {{package}} {{version}}
          prompt: |
            The tests passed until {{package}} was upgraded to {{version}}. Now this command fails:

            {{test}}

            Its latest output is output.txt, in the folder /sordino/inputs/tests.N with the highest number. Adapt the
            code to the new version. Do not go back to the old one, and do not delete, skip or weaken a test.

  - id: describe
    role: writer
    kind: artifact
    result: pull-request.md
    prompt: |
      Write pull-request.md, the text of a pull request that upgrades {{package}} to {{version}}. See the change with:

          git -C "$SORDINO_REPO" diff "$SORDINO_BASE" HEAD

      Its first line is a title of up to 72 characters. Then give the old version and the new, each other dependency
      that moved, and what the code had to change. Say whether the output of the tests shows that they ran with the
      new version installed. State nothing about the release that you have not seen.
    done_when: [{run: test -s pull-request.md}]
