# Previews each stack that a pull request changes, and keeps one comment with the reports.
name: preview

"on": pull_request

permissions: {}

concurrency:
  group: kubeloft-preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  stacks:
    name: Find the changed stacks
    # A preview runs the branch's code with the stack's secrets, so a fork gets none.
    if: >-
      vars.PULUMI_BACKEND_URL != ''
      && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read  # For the checkout.
    outputs:
      stacks: ${{ steps.find.outputs.stacks }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd  # v6.0.2
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/kubeloft  # zizmor: ignore[self-repository] actionlint lacks $/
      - name: Find
        id: find
        env:
          SINCE: ${{ github.event.pull_request.base.sha }}
        run: |
          stacks=$(.venv/bin/kubeloft github stacks --since "$SINCE")
          echo "stacks=$stacks" >>"$GITHUB_OUTPUT"

  preview:
    name: Preview ${{ matrix.stack }}
    needs: stacks
    if: needs.stacks.outputs.stacks != '[]'
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.stacks) }}
    environment: ${{ matrix.stack }}-preview
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read  # For the checkout.
      id-token: write  # To log in to the cloud with no stored key.
    env:
      STACK: ${{ matrix.stack }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      ARM_USE_OIDC: ${{ vars.AZURE_CLIENT_ID != '' }}
      ARM_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
      ARM_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
      ARM_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd  # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/kubeloft  # zizmor: ignore[self-repository] actionlint lacks $/
        with:
          stack: ${{ matrix.stack }}
          variables: ${{ toJSON(vars) }}
      - name: Explain
        shell: bash  # With pipefail.
        env:
          FAIL_ON: ${{ vars.KUBELOFT_FAIL_ON }}
        run: |
          mkdir -p "$RUNNER_TEMP/reports"
          .venv/bin/kubeloft explain --stack "$STACK" --format markdown --fail-on "$FAIL_ON" |
            tee -a "$RUNNER_TEMP/reports/$STACK.md" "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f  # v6.0.0
        if: ${{ !cancelled() }}
        with:
          name: report-${{ matrix.stack }}
          path: ${{ runner.temp }}/reports
          overwrite: true
          retention-days: 7

  comment:
    name: Comment
    needs: [stacks, preview]
    if: ${{ !cancelled() && needs.stacks.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read  # For the checkout.
      pull-requests: write  # For the comment.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd  # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/kubeloft  # zizmor: ignore[self-repository] actionlint lacks $/
      - uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131  # v7.0.0
        with:
          pattern: report-*
          merge-multiple: true
          path: ${{ runner.temp }}/reports
      - name: Comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PULL: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          STACKS: ${{ needs.stacks.outputs.stacks }}
        run: >-
          .venv/bin/kubeloft github comment "$RUNNER_TEMP/reports"
          --pull "$PULL" --commit "$COMMIT" --stacks "$STACKS"
