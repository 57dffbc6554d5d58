#!/usr/bin/env bash
# Draws every GeoTIFF of a folder into previews/: folder.sh [FOLDER]. Stop it at any time, and run it again to go on.
# shellcheck source=clients/curl-examples/common.sh
source "$(dirname "$0")/common.sh"

shopt -s nocaseglob nullglob
mkdir -p previews
declare -A jobs

for file in "${1:-$SAMPLES/landsat7}"/*.tif; do
  preview=previews/${file##*/}.png
  [[ ! -e $preview ]] || continue
  hash=$(sha256sum <"$file" | cut -c 1-32)
  api "/files/examples/folder/$hash.tif" --upload-file - <"$file" >/dev/null
  # The same key gives back the job that an earlier run submitted, so nothing is computed twice.
  jobs[$preview]=$(api /processes/inspect/execution --header 'Prefer: respond-async' --header "Idempotency-Key: $hash" \
    --json '{"inputs": {"image": "/files/examples/folder/'"$hash"'.tif"}, "run": {"label": "previews"}}' |
    jq --raw-output .jobID)
done

failures=0
for preview in "${!jobs[@]}"; do
  job=/jobs/${jobs[$preview]}
  while [[ $(api "$job" | jq --raw-output .status) =~ accepted|running ]]; do sleep 1; done
  if results=$(api "$job/results"); then
    save "$results" preview "$preview"
  else
    echo "Failed: $preview" >&2
    ((++failures))
  fi
done
((failures == 0))
