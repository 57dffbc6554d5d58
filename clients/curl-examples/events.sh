#!/usr/bin/env bash
# Follows a job through server-sent events, with no polling.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

upload "$SAMPLES/indian_pines/image.tif"
job=/jobs/$(api /processes/kpca/execution --header 'Prefer: respond-async' --json '{"inputs": {
  "image": "/files/examples/image.tif", "landmarks": 512}}' | jq --raw-output .jobID)

# The stream ends with the job. /events tells of all your jobs, and stays open.
request "$job/events" --fail --no-buffer |
  sed --unbuffered --quiet 's/^data: //p' |
  jq --unbuffered --raw-output '"\(.status) \(.progress // 0)%"'

results=$(api "$job/results") # or why it failed
save "$results" preview events.png
