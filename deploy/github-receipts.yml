# Fails when an agent's commit has no valid receipt. Copy it to .github/workflows/. See docs/forges.md.
name: sordino receipts
on: pull_request
permissions:
  contents: read
jobs:
  receipts:
    # It needs only git and sordino-verify. Forks run this job too, so use a runner that holds no keys.
    runs-on: [self-hosted, sordino-verify]
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
      SORDINO_KEY: ${{ vars.SORDINO_KEY }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
      - name: Check the receipts
        shell: bash
        run: |
          git fetch --quiet origin '+refs/receipts/*:refs/receipts/*'
          sordino-verify . --receipts "$BASE..HEAD" --key "$SORDINO_KEY"
