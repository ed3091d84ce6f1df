#!/bin/sh
# redis.sh PORT: redis-server under redis-benchmark, on loopback.
set -e
redis-server --bind 127.0.0.1 --port "$1" --save '' >/dev/null &
trap 'kill $!; wait' EXIT
until redis-cli -p "$1" ping >/dev/null 2>&1; do sleep 0.01; done
redis-benchmark -p "$1" -q -n 200000 -P 8 -t set,get,lpush,zadd -r 100000
