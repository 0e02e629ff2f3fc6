# Applies each stack that a merge changes, one run at a time for each stack.
name: up

"on":
  push:
    branches: [main]

permissions: {}

concurrency:  # No merge may displace another, which may have changed other stacks.
  group: kubeloft-up-${{ github.sha }}
  cancel-in-progress: false

jobs:
  stacks:
    name: Find the changed stacks
    if: vars.PULUMI_BACKEND_URL != ''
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
          SINCE: ${{ github.event.before }}
        run: |
          stacks=$(.venv/bin/kubeloft github stacks --since "$SINCE")
          echo "stacks=$stacks" >>"$GITHUB_OUTPUT"

  up:
    name: Up ${{ matrix.stack }}
    needs: stacks
    if: needs.stacks.outputs.stacks != '[]'
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.stacks) }}
    concurrency:
      group: kubeloft-stack-${{ matrix.stack }}
      cancel-in-progress: false
    environment: ${{ matrix.stack }}
    # It must reach the nodes and the API: its address belongs in `network.adminAccess`.
    runs-on: ${{ vars.KUBELOFT_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 360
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
          ref: ${{ github.ref }}  # The tip, or a run that waited could undo a later merge.
      - uses: ./.github/actions/kubeloft  # zizmor: ignore[self-repository] actionlint lacks $/
        with:
          stack: ${{ matrix.stack }}
          variables: ${{ toJSON(vars) }}
      - name: Up
        run: exec .venv/bin/kubeloft up --stack "$STACK" --yes
