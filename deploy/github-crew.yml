# Runs a crew on each pull request. Copy it to .github/workflows/. See docs/forges.md.
name: sordino crew
on: pull_request
permissions:
  contents: write
concurrency: sordino-${{ github.event.pull_request.number }}
jobs:
  crew:
    # Never a fork's code, and never Sordino's own branches.
    if: github.event.pull_request.head.repo.id == github.event.repository.id && !startsWith(github.head_ref, 'sordino/')
    runs-on: [self-hosted, sordino]
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
      - name: Run the plan that the target branch holds
        shell: bash
        run: |
          work=$RUNNER_TEMP code=0
          git show "${BASE:?}:.sordino/crew.yaml" >"$work/crew.yaml"
          sordino run "$work/crew.yaml" --keep --json >"$work/run.json" || code=$?
          run=$(python3 -c 'import json, sys; print(json.load(sys.stdin).get("run", ""))' <"$work/run.json")
          if [ -n "$run" ]; then sordino export "$run" -o "$work/sordino-pack.zip" --no-content; fi
          if [ "$code" = 0 ] && git show-ref --quiet "refs/heads/sordino/$run"; then
            receipts=$(sordino forge receipts "$run")
            git push --atomic origin "refs/heads/sordino/$run" "$receipts"
          fi
          exit "$code"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: sordino-pack
          path: ${{ runner.temp }}/sordino-pack.zip
