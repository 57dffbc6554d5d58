#!/usr/bin/env bash
# Names the target in each chip, with the model that sar-train.sh saved.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload_folder "$SAMPLES/sar/test"
upload sar.safetensors
# When just one output is asked for, the reply is that output: here, CSV.
api /processes/sar-recognize/execution --json '{
  "inputs": {"chips": "/files/examples/test.tar", "model": "/files/examples/sar.safetensors"},
  "outputs": {"predictions": {}}}'
