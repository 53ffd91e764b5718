title: Node.js, with Yarn 1
family: node
rank: 23
markers: [yarn.lock]
when: {file: [package.json]}
extends: npm  # Its command for workspaces stays, since Yarn's own fails where one of them has no tests.
covers: {file: [package.json], key: [workspaces]}
standalone: {}

variables:
  tool: [{value: yarn}]
  exec: [{value: yarn run}]
  arguments: []

setup:
  - run: yarn install --frozen-lockfile
    inputs: ["%{below}package.json", yarn.lock, .yarnrc, .npmrc, "patches/*"]
    outputs: ["%{below}node_modules"]
