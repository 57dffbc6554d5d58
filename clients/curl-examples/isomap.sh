#!/usr/bin/env bash
# Finds three ISOMAP coordinates for each pixel.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/turned.tif"
# Landmarks make it quick on a small CPU. Leave them out for the exact result.
results=$(api /processes/isomap/execution --json '{"inputs": {
  "image": "/files/examples/turned.tif", "components": 3, "neighbors": 15, "landmarks": 128}}')

jq '.report.value | {eigenvalues, graph_components, exact}' <<<"$results"
save "$results" image isomap.tif
