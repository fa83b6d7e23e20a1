# A GitHub Actions workflow. Copy it to .github/workflows/, and review.sh to .github/.
# The runner needs foresail, gh and kustomize, and must reach Prometheus.
name: Weekly review
on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:
concurrency: foresail-review
permissions:
  contents: write
  pull-requests: write
jobs:
  review:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with:
          token: ${{ secrets.REVIEW_TOKEN }}
      - env:
          # A pull request that the workflow's own token opens starts no checks.
          GH_TOKEN: ${{ secrets.REVIEW_TOKEN }}
          PROMETHEUS: ${{ vars.PROMETHEUS_URL }}
          FORESAIL_PROMETHEUS_TOKEN: ${{ secrets.PROMETHEUS_TOKEN }}
        # Five weeks, so that a cut which did harm is remembered for as long.
        run: |
          kustomize build deploy/production > "$RUNNER_TEMP/production.yaml"
          .github/review.sh rightsize --prometheus "$PROMETHEUS" --since 35d --max-cut 50% \
            --cluster "$RUNNER_TEMP/production.yaml" --edit deploy/production
