#!/usr/bin/env bash
# Keeps the principal components that explain 99% of the variance.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
results=$(api /processes/pca/execution --json '{"inputs": {
  "image": "/files/examples/image.tif", "components": 0.99}}')

jq '.report.value | {eigenvalues}' <<<"$results"
save "$results" image pca.tif
