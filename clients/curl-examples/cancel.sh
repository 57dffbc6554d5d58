#!/usr/bin/env bash
# Cancels one job, and then a whole batch by its label.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
upload "$SAMPLES/indian_pines/labels.tif"
for _ in 1 2 3; do
  job=/jobs/$(api /processes/cube-cnn-train/execution --header 'Prefer: respond-async' --json '{
    "inputs": {"image": "/files/examples/image.tif", "labels": "/files/examples/labels.tif", "steps": 10000000},
    "run": {"label": "too-long"}}' | jq --raw-output .jobID)
done

api "$job" --request DELETE | jq --raw-output '"The last job is \(.status)"'
api '/jobs?label=too-long' --request DELETE >/dev/null
api '/jobs?label=too-long&status=accepted,running' | jq --raw-output '"Jobs still live: \(.jobs | length)"'
