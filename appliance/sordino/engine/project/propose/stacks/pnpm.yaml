title: Node.js, with pnpm
family: node
rank: 21
markers: [package.json]
when: {any: [{file: [pnpm-lock.yaml, pnpm-workspace.yaml]}, {file: [package.json], key: [packageManager], text: ^pnpm@}]}
extends: npm
covers: {file: [pnpm-workspace.yaml]}
standalone: {file: [pnpm-lock.yaml]}

variables:
  tool: [{value: pnpm}]
  exec: [{value: pnpm exec}]
  each_test: [{value: pnpm --recursive test}]
  each_build: [{value: pnpm --recursive --if-present run build}]
  arguments: []
  locked: [{when: {file: [pnpm-lock.yaml]}, value: " --frozen-lockfile"}]

setup:
  - run: "pnpm install%{locked}"
    inputs: ["%{below}package.json", pnpm-lock.yaml, pnpm-workspace.yaml, .npmrc, .pnpmfile.cjs, "patches/*"]
    outputs: ["%{below}node_modules"]
