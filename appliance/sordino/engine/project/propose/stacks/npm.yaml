# pnpm and Yarn extend this one.
title: Node.js, with npm
family: node
rank: 24
markers: [package.json]
covers: &workspace {any: [{file: [package.json], key: [workspaces]}, {file: [pnpm-workspace.yaml]}]}
standalone: {file: [package-lock.json]}

variables:
  tool: [{value: npm}]
  exec: [{value: "npx --no-install"}]
  each_test: [{value: "npm test --workspaces --if-present"}]
  arguments: [{value: " --"}]  # What goes between a script's name and its arguments.
  below: [{when: *workspace, value: "**/"}]
  each_build: [{value: "npm run build --workspaces --if-present"}]
  # A workspace has no untracked `dist`. It is needed where one package imports another, or a test imports it.
  build_first:
    - when:
        file: [package.json]
        key: [scripts.build]
        any:
          - &imports_built_packages
            file: ["*/**/package.json"]
            key: [main, exports]
            text: '\b(?:dist|build|out)/'
            all: [*workspace]
            unless: {file: ["**/dist/**/*.js"]}
          - {file: ["test*/**/*.*s", "*test.*s"], text: '\.\.?/dist\b', unless: {file: ["dist/**/*.js"]}}
        unless: &builds_itself {file: [package.json], key: [scripts.test, scripts.pretest], text: '\b(?:build|turbo|nx)\b'}
      value: "%{tool} run build && "
    - {when: {all: [*imports_built_packages], unless: *builds_itself}, value: "%{each_build} && "}
  types: [{when: &has_types {file: [package.json], key: [scripts.typecheck, scripts.type-check, scripts.check-types]}}]

setup:
  - when: {file: [package-lock.json, npm-shrinkwrap.json], all: [&has_dependencies {any: [*workspace,
      {file: [package.json], key: [dependencies, devDependencies, optionalDependencies]}]}]}
    run: npm ci
    inputs: ["%{below}package.json", package-lock.json, npm-shrinkwrap.json, .npmrc, "patches/*"]
    outputs: ["%{below}node_modules"]
  - when: *has_dependencies
    run: npm install
    inputs: ["%{below}package.json", .npmrc, "patches/*"]
    outputs: ["%{below}node_modules"]

gates:
  - name: tests
    when: {file: [package.json], key: [scripts.test], text: '\Avitest(?: run| --run| --coverage)*\Z', installed: [node_modules]}
    run: "%{build_first}CI=true %{tool} test%{arguments} --reporter=default --reporter=junit --outputFile.junit=node_modules/.cache/junit.xml"
    junit: node_modules/.cache/junit.xml
  # An audit after the tests asks the internet. This leaves out `pretest` too.
  - name: tests
    when: {file: [package.json], key: [scripts.posttest], text: '\b(?:audit|aud)\b', all: [{file: [package.json], key: [scripts.test]}]}
    run: CI=true npm test --ignore-scripts
  - name: tests
    when: {file: [package.json], key: [scripts.test], text: &real_test '\A(?!.*no test specified)'}
    run: "%{build_first}CI=true %{tool} test"
  - name: tests
    when: {all: [*workspace, {file: ["*/**/package.json"], key: [scripts.test], text: *real_test}]}
    run: "%{build_first}CI=true %{each_test}"

  - name: lint
    when:
      file: [package.json]
      key: [scripts.lint]
      # The tests' own script may run it already.
      unless:
        file: [package.json]
        key: [scripts.test, scripts.pretest]
        text: '(?:run|yarn|pnpm) lint(?![\w:-])'
        unless: {file: [package.json], key: [scripts.posttest], text: '\b(?:audit|aud)\b'}
    run: "%{tool} run lint"
  - name: types
    when: *has_types
    run: "%{tool} run %{types}"
  - name: types
    when: {file: [tsconfig.json], all: [{file: [package.json], key: [devDependencies.typescript, dependencies.typescript]}]}
    run: "%{exec} tsc --noEmit"
  - name: build
    when: {file: [package.json], key: [scripts.build], unless: {file: ["**/package.json"], key: [scripts.test], text: *real_test}}
    run: "%{tool} run build"

notes:
  - when: {all: [*has_dependencies], unless: {any: [{installed: [node_modules, .pnp.cjs]}, {fact: mirror}]}}
    text: its dependencies are not installed, and the site has no mirror. Run `%{tool} install` first.
