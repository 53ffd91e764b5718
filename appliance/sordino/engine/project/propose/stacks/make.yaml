# A Makefile beside another stack's manifest usually calls that stack's tool, so it counts only where there is no other gate.
title: Make
family: make
rank: 70
markers: [Makefile, GNUmakefile, makefile]
place: outermost

variables:
  target:
    - when: {file: &makefiles [GNUmakefile, makefile, Makefile], text: '^(?:[\w-]+ +){0,20}(test)(?: +[\w-]+){0,20} *:(?!=)'}
    - when: &has_tests {file: *makefiles, text: '^(?:[\w-]+ +){0,20}(test|tests|check)(?: +[\w-]+){0,20} *:(?!=)'}

gates:
  - name: tests
    when: &runs_tests {all: [*has_tests], unless: {gate: [tests]}}
    run: "make %{target}"
  - name: build
    when: {file: ["*.c", "*.cc", "*.cpp", "src/*.c", "src/*.cc", "src/*.cpp"], unless: {any: [*has_tests, {gate: ["*"]}]}}
    run: make

notes:
  - when: *runs_tests
    text: the gate goes by the exit status of `make %{target}` alone. Check that a failing test makes it fail.
