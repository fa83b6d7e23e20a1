# A GitHub Actions workflow. Copy it to .github/workflows/.
# The runner needs foresail and kustomize, and must reach Prometheus.
name: Sizes
on:
  pull_request:
    paths: ["deploy/**"]
permissions:
  contents: read
jobs:
  check:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - env:
          PROMETHEUS: ${{ vars.PROMETHEUS_URL }}
          FORESAIL_PROMETHEUS_TOKEN: ${{ secrets.PROMETHEUS_TOKEN }}
        run: |
          kustomize build deploy/production > "$RUNNER_TEMP/production.yaml"
          foresail rightsize --prometheus "$PROMETHEUS" --since 35d \
            --cluster "$RUNNER_TEMP/production.yaml" --fail-under-provisioned > /dev/null
