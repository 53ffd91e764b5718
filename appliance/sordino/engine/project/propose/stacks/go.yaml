title: Go
family: go
rank: 51
markers: [go.mod, go.work]
covers: {file: [go.work]}

variables:
  packages: [{when: {file: [go.work]}, value: "$(go list -m -f '{{.Path}}/...')"}, {value: ./...}]
  below: [{when: {file: [go.work]}, value: "**/"}]

setup:
  - when: {file: [go.sum, "*/go.sum"], unless: {file: [vendor/modules.txt]}}
    run: go mod download
    inputs: ["%{below}go.mod", "%{below}go.sum"]
    outputs: ["~/go/pkg/mod"]

gates:
  - name: tests
    when: &has_tests {file: ["**/*_test.go"]}
    run: "go test %{packages}"
    caches: ["~/.cache/go-build"]
    needs: {program: go}
    lacking: go is not on PATH.
  - name: build
    when: {unless: *has_tests}
    run: "go build %{packages}"
    caches: ["~/.cache/go-build"]
    needs: {program: go}
    lacking: go is not on PATH.
  - name: lint
    run: "go vet %{packages}"
    caches: ["~/.cache/go-build"]
