title: Java, with Gradle
family: java
rank: 32
markers: [settings.gradle, settings.gradle.kts, build.gradle, build.gradle.kts]
covers: {}

variables:
  # The wrapper would fetch Gradle, unless it has done so before.
  gradle:
    - {when: {file: [gradlew], any: [{installed: ["~/.gradle/wrapper/dists"]}, {unless: {program: gradle}}]}, value: ./gradlew}
    - {value: gradle}

setup:
  - run: "%{gradle} --no-daemon testClasses"
    inputs: ["**/build.gradle", "**/build.gradle.kts"]
    outputs: ["~/.gradle/caches"]

gates:
  # Without `cleanTest`, Gradle would skip tests that are up to date, and write no report.
  - name: tests
    when: &has_tests {file: ["**/src/test/**/*Test*.*", "**/src/test/**/*Spec.*"]}
    run: "%{gradle} --no-daemon cleanTest test"
    junit: "**/build/test-results/**/TEST-*.xml"
    caches: [.gradle, build]
    needs: &has_gradle {any: [{program: gradle}, {file: [gradlew]}]}
    lacking: gradle is not on PATH.
  - name: build
    when: {unless: *has_tests}
    run: "%{gradle} --no-daemon check"
    caches: [.gradle, build]
    needs: *has_gradle
    lacking: gradle is not on PATH.
