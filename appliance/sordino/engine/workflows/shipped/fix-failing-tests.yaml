description: Run the tests, and mend the code until they pass, in up to three fixes.
inputs:
  test: {description: The command that runs the tests., kind: command, gate: tests}
  goal: {description: Anything that you know about the failure., default: ""}
steps:
  - id: mend
    loop:
      max: 4
      until: tests passed
      steps:
        - id: tests
          run: sh -c "$INPUT_TEST"

        - id: fix
          role: developer
          title: Mend the failing tests
          attempts: 3
          prompt: |
            Make the tests pass. This command runs them, and it fails:

            {{test}}

            Its latest output is output.txt, in the folder /sordino/inputs/tests.N with the highest number.

            Reproduce one failure, find its cause, and mend the cause. Then go on to the next. Do not delete, skip or
            weaken a test. Change a test only where it is plainly wrong about what the code is meant to do.

            {{goal}}
