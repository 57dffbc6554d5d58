# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root, and installs what is missing.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
build=${SWATHD_BUILD:-build}
SWATHD_BUILD=$(realpath -m "$build")
export SWATHD_BUILD

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "${0##*/}: $*"
  exit 1
}

# need_packages DEBIAN_PACKAGE...
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This system has no apt-get. Going on as if it had the like of: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "ask an administrator to run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq || say "Some package lists could not be updated."
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# Makes .venv match scripts/requirements.txt.
need_python_tools() {
  cmp -s scripts/requirements.txt .venv/requirements.txt && .venv/bin/python -c '' 2>/dev/null && return
  need_packages python3-venv ca-certificates
  say "Installing the Python tools into .venv"
  /usr/bin/python3 -m venv --clear .venv
  .venv/bin/pip install --quiet --no-compile --requirement scripts/requirements.txt
  cp scripts/requirements.txt .venv/requirements.txt
}
