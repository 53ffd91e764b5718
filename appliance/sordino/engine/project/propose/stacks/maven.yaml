title: Java, with Maven
family: java
rank: 31
markers: [pom.xml]
covers: {file: [pom.xml], text: "<modules>"}

variables:
  # The wrapper would fetch Maven, unless it has done so before.
  mvn: [{when: {file: [mvnw], any: [{installed: ["~/.m2/wrapper/dists"]}, {unless: {program: mvn}}]}, value: ./mvnw}, {value: mvn}]
  below: [{when: {file: [pom.xml], text: "<modules>"}, value: "**/"}]

setup:
  # This fetches the plugins and the dependencies and compiles nothing, so it also works on code that is broken.
  - run: "%{mvn} -B -q test -Dmaven.main.skip -Dmaven.test.skip"
    inputs: ["%{below}pom.xml"]
    outputs: ["~/.m2/repository"]

gates:
  - name: tests
    when: {file: ["**/src/test/**/*Test*.*", "**/src/test/**/*Spec.*"]}
    run: "%{mvn} -B test"
    junit: "%{below}target/surefire-reports/TEST-*.xml"
    caches: [target]
    needs: &has_maven {any: [{program: mvn}, {file: [mvnw]}]}
    lacking: mvn is not on PATH.
  - name: build
    when: {unless: {file: ["**/src/test/**/*Test*.*", "**/src/test/**/*Spec.*"]}}
    run: "%{mvn} -B test-compile"
    caches: [target]
    needs: *has_maven
    lacking: mvn is not on PATH.
