title: Node.js, with Yarn
family: node
rank: 22
markers: [yarn.lock]
when: {file: [yarn.lock], text: "^__metadata:"}
extends: npm
covers: {file: [package.json], key: [workspaces]}
standalone: {}

variables:
  tool: [{value: yarn}]
  exec: [{value: yarn run}]
  each_test: [{value: yarn workspaces foreach --all run test}]
  each_build: [{value: yarn workspaces foreach --all --topological-dev run build}]
  arguments: []

setup:
  - when: {file: [.yarnrc.yml], text: '^nodeLinker: *["'']?(?:node-modules|pnpm)'}
    run: yarn install --immutable
    inputs: &inputs ["%{below}package.json", yarn.lock, .yarnrc.yml, ".yarn/patches/*"]
    outputs: ["%{below}node_modules"]
  # Plug'n'Play's map holds the path of each package, so it is always made in the sandbox. With no mirror, the
  # packages come from the developer's cache.
  - when: {unless: {file: [.pnp.cjs]}}
    run: YARN_ENABLE_GLOBAL_CACHE=false yarn install --immutable
    inputs: *inputs
    outputs: [.pnp.cjs, .pnp.loader.mjs, .yarn/cache, .yarn/unplugged]
