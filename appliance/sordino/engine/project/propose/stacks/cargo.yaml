title: Rust
family: rust
rank: 50
markers: [Cargo.toml]
covers: &workspace {file: [Cargo.toml], text: '^\[workspace\b'}
standalone: {file: [Cargo.lock]}

variables:
  options:
    - {when: {file: [Cargo.lock], all: [*workspace]}, value: " --workspace --locked"}
    - {when: {file: [Cargo.lock]}, value: " --locked"}
    - {when: *workspace, value: " --workspace"}
  locked: [{when: {file: [Cargo.lock]}, value: " --locked"}]
  below: [{when: *workspace, value: "**/"}]
  from_git: [{when: {file: ["**/Cargo.toml"], text: '^[^#\n]*\bgit *='}, value: "~/.cargo/git"}]

setup:
  - when: {file: ["**/Cargo.toml"], text: '^\[[^\]\n]*dependencies(?:\.|\]\s*\w)', any: [{installed: ["~/.cargo/registry"]}, {fact: mirror}]}
    run: "cargo fetch%{locked}"
    inputs: ["%{below}Cargo.toml", Cargo.lock]
    outputs: ["~/.cargo/registry", "%{from_git}"]

gates:
  - name: tests
    # An attribute such as #[test] or #[cfg(test)], or an example in the docs.
    when: &has_tests {any: [{file: ["**/tests/**/*.rs", "**/tests.rs"]}, {file: ["**/*.rs"], text: '#!?\[[^\]\n]*(?:test|include_str)|```'}]}
    run: "cargo test%{options}"
    caches: [target]
    needs: {program: cargo}
    lacking: cargo is not on PATH.
  - name: build
    when: {unless: *has_tests}
    run: "cargo build%{options}"
    caches: [target]
    needs: {program: cargo}
    lacking: cargo is not on PATH.
  - name: lint
    when: {any: [{file: [clippy.toml, .clippy.toml]}, {file: [Cargo.toml], key: [lints.clippy, workspace.lints.clippy]}]}
    run: "cargo clippy%{options}"
    caches: [target]
    needs: {program: cargo-clippy}
    lacking: clippy is not installed.
    optional: true
