#!/usr/bin/env bash
# Learns targets from a folder of chips for each class, tests on others, and keeps the model.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload_folder "$SAMPLES/sar/train"
upload_folder "$SAMPLES/sar/test"
results=$(api /processes/sar-train/execution --json '{"inputs": {
  "chips": "/files/examples/train.tar", "test_chips": "/files/examples/test.tar", "crop": 24, "components": 10}}')

jq '.report.value | {overall_accuracy}' <<<"$results"
save "$results" model sar.safetensors
