#!/usr/bin/env bash
# Submits a job without waiting, and draws its progress until it ends.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
status=$(api /processes/kpca/execution --header 'Prefer: respond-async' --json '{"inputs": {
  "image": "/files/examples/image.tif", "landmarks": 512}}')
job=/jobs/$(jq --raw-output .jobID <<<"$status")

while [[ $(jq --raw-output .status <<<"$status") =~ accepted|running ]]; do
  sleep 0.25
  status=$(api "$job")
  jq --join-output '(.progress // 0) as $done
    | "\r[\([range(0; 100; 4) | if . < $done then "#" else " " end] | add)] \($done)% \(.status)\u001b[K"' <<<"$status"
done
echo

results=$(api "$job/results") # or why it failed
save "$results" preview poll.png
