#!/usr/bin/env bash
# Describes a raster, and saves its picture.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
results=$(api /processes/inspect/execution --json '{"inputs": {"image": "/files/examples/image.tif"}}')

jq '.report.value | {width, height, bands}' <<<"$results"
save "$results" preview inspect.png
