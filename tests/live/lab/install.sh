#!/usr/bin/env bash
# Usage: install.sh
# Installs the services that the live tests run against, unless they are there. Needs root and Debian.
set -euo pipefail
TOOLS=${FORESAIL_LAB:-/opt/foresail-lab}
DEBIAN=(busybox-static containerd containernetworking-plugins curl docker.io iproute2 iptables nginx-light openssl
  procps prometheus prometheus-node-exporter python3 runc victoria-metrics)
CONDA=(etcd kubernetes-{server,client,node}=1.34.3 kubernetes-helm kustomize)

fail() { echo "$*" >&2; exit 1; }
command -v apt-get >/dev/null || fail "The live tests need Debian. Run them in a throw-away Debian machine."
[ "$(id -u)" = 0 ] || fail "The live tests need root: they install with apt (${DEBIAN[*]}) and" \
  "with micromamba into $TOOLS (${CONDA[*]}), and start container runtimes."

missing=()
for package in "${DEBIAN[@]}"; do
  dpkg-query -Wf '${Status}' "$package" 2>/dev/null | grep -q "ok installed" || missing+=("$package")
done
if ((${#missing[@]})); then
  echo "Installing with apt, which may also start their system services: ${missing[*]}"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
fi

if [ "$(cat "$TOOLS/installed" 2>/dev/null)" != "${CONDA[*]}" ]; then
  command -v micromamba >/dev/null || fail "Install micromamba first: it fetches ${CONDA[*]} from conda-forge."
  echo "Installing from conda-forge into $TOOLS: ${CONDA[*]}"
  verb=$([ -d "$TOOLS/conda-meta" ] && echo install || echo create)
  micromamba "$verb" --quiet --yes --prefix "$TOOLS" --channel conda-forge "${CONDA[@]}"
  echo "${CONDA[*]}" >"$TOOLS/installed"
fi

# Debian's Prometheus cannot discover Kubernetes targets, as the chart's must. It stays off the PATH.
if [ ! -x "$TOOLS/discovering/bin/prometheus" ]; then
  micromamba create --quiet --yes --prefix "$TOOLS/discovering" --channel conda-forge prometheus=2.34.0
fi
