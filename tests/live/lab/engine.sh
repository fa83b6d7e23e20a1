#!/usr/bin/env bash
# Internal (swarm-up.sh). Usage: engine.sh FOLDER
# A node's Docker engine, at FOLDER.sock. It is started again whenever it ends, unless FOLDER.stopped exists.
set -u
mkdir -p "$1/data" /var/lib/docker
mount --bind "$1/data" /var/lib/docker
# This stops tasks from trying to pull an image that the node already has.
export DOCKER_SERVICE_PREFER_OFFLINE_IMAGE=1
while sleep 0.1; do
  [ -e "$1.stopped" ] || dockerd --host "unix://$1.sock" --exec-root "$1/exec" --pidfile /run/docker.pid
done
