#!/bin/sh
# Compiles the probe, which is committed so that installing needs no compiler. Needs clang and libbpf-dev.
set -eu
cd "$(dirname "$0")"
clang -target bpfel -O2 -g -Wall -Werror -fdebug-compilation-dir=. -I"/usr/include/$(uname -m)-linux-gnu" \
  -DSOURCE_DIGEST="\"$(sha256sum <run_queue.bpf.c | cut -c1-64)\"" -c run_queue.bpf.c -o run_queue.bpf.o
