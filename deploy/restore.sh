#!/bin/sh
# Make the backup on standard input the data of a stopped Redis, whose directory is the working one.
set -eu

cat >restoring.rdb
if ! redis-check-rdb restoring.rdb >/dev/null 2>&1; then
    rm restoring.rdb
    echo "That is not a whole Redis backup. Nothing was changed." >&2
    exit 1
fi
if [ -d appendonlydir ]; then
    aside=$(mktemp -d replaced-XXXXXX)
    mv appendonlydir "$aside"
    echo "The data that this replaces is in $aside."
fi
# With `appendonly yes`, Redis ignores dump.rdb and would start empty. It does load a snapshot under this name.
mv restoring.rdb appendonly.aof
echo "Restored. Start Redis."
