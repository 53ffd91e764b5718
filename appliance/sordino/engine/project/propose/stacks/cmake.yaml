title: CMake
family: cmake
rank: 60
markers: [CMakeLists.txt]
place: outermost  # Inside another project, it is that one's native code.
when: {file: [CMakeLists.txt], text: '(?i)^[ \t]*project\s*\('}
covers: {}

variables:
  tests_on:
    - when: {file: [CMakeLists.txt], text: '(?i)^[ \t]*option\s*\(\s*((?:\w+_)?(?:BUILD|ENABLE|WITH)_(?:UNIT_?)?TEST(?:S|ING))\s+"[^"]*"\s*(?:OFF\s*)?\)'}
      value: " -D%{match}=ON"

gates:
  - name: tests
    when: &has_tests {file: ["**/CMakeLists.txt"], text: '(?i)^[ \t]*(?:enable_testing\s*\(|include\s*\(\s*CTest)'}
    run: >-
      cmake -B cmake-build%{tests_on} && cmake --build cmake-build -j 4 &&
      ctest --test-dir cmake-build --output-on-failure --output-junit junit.xml
    junit: cmake-build/junit.xml
    caches: [cmake-build]
    needs: {program: cmake}
    lacking: cmake is not on PATH.
  - name: build
    # Another stack's tests build the native code themselves, as does a Makefile's `test`.
    when: {unless: {any: [*has_tests, {gate: [tests]}, {file: [Makefile], text: '^(?:test|check) *:(?!=)'}]}}
    run: cmake -B cmake-build && cmake --build cmake-build -j 4
    caches: [cmake-build]
    needs: {program: cmake}
    lacking: cmake is not on PATH.
