#!/usr/bin/env bash
# Installs the committed project as users do, and runs it away from the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

# Root can write anywhere, so it gives up that right for the runs.
as_user=()
if [ "$(id -u)" = 0 ]; then as_user=(setpriv --bounding-set=-dac_override); fi

run_example() {
  chmod -R a-w venv
  (cd "$(mktemp -d -p "$work")" && for command in "init incast" "run incast.yaml $*"; do
    # shellcheck disable=SC2086
    XDG_CACHE_HOME="$work/cache" "${as_user[@]}" "$work/venv/bin/eidola" $command
  done)
  chmod -R u+w venv
}

"${PYTHON:-python3}" -m venv venv
venv/bin/pip wheel --quiet --no-deps --wheel-dir wheels "$checkout"
venv/bin/pip install --quiet wheels/*.whl
run_example  # with no MPI

venv/bin/pip uninstall --quiet --yes eidola_par
venv/bin/pip install --quiet "eidola_par[mpich] @ git+file://localhost$checkout"
run_example -n 2
