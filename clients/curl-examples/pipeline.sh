#!/usr/bin/env bash
# Reduces a scene and classifies its components, in one request.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
upload "$SAMPLES/indian_pines/labels.tif"
# An input may be a process, which passes on its first output.
results=$(api /processes/svm-train/execution --json '{"inputs": {
  "image": {"process": "mnf", "inputs": {"image": "/files/examples/image.tif", "components": 15}},
  "labels": "/files/examples/labels.tif", "train_fraction": 0.1}}')

jq '.report.value | {overall_accuracy}' <<<"$results"
save "$results" classes pipeline-map.tif
