# Destroys one stack's cluster. It starts only by hand.
name: destroy

"on":
  workflow_dispatch:
    inputs:
      stack:
        description: The stack to destroy
        required: true
      confirm:
        description: Its name again
        required: true

permissions: {}

jobs:
  destroy:
    name: Destroy ${{ inputs.stack }}
    concurrency:
      group: kubeloft-stack-${{ inputs.stack }}
      cancel-in-progress: false
    environment: ${{ inputs.stack }}
    runs-on: ${{ vars.KUBELOFT_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 120
    permissions:
      contents: read  # For the checkout.
      id-token: write  # To log in to the cloud with no stored key.
    env:
      STACK: ${{ inputs.stack }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      ARM_USE_OIDC: ${{ vars.AZURE_CLIENT_ID != '' }}
      ARM_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
      ARM_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
      ARM_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
    steps:
      - name: Confirm
        env:
          CONFIRM: ${{ inputs.confirm }}
        run: |
          if [[ $CONFIRM != "$STACK" ]]; then
            echo "::error::The two names differ, so nothing was destroyed."
            exit 1
          fi
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd  # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/kubeloft  # zizmor: ignore[self-repository] actionlint lacks $/
        with:
          stack: ${{ inputs.stack }}
          variables: ${{ toJSON(vars) }}
      - name: Destroy
        run: exec .venv/bin/kubeloft down --stack "$STACK" --yes
