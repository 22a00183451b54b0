#!/usr/bin/env bash
# Measures everything in docs/performance.md, and rewrites its results and the README's chart.
# A part whose file is already in build/performance is not measured again.
set -euo pipefail
cd "$(dirname "$0")/.."

kvbench=.venv/bin/kvbench
parts=build/performance
page=docs/performance.md
mkdir -p "$parts"
key_files=()
if [ -n "${OGIVE_TEST_DATA:-}" ]; then
    key_files=("$OGIVE_TEST_DATA"/keys/*)
fi

measure() {
    local file="$parts/$1.json"
    shift
    if [ ! -e "$file" ]; then
        "$kvbench" run --repeats 3 --save "$file.part" "$@" >/dev/null
        mv "$file.part" "$file"
    fi
}

# RocksDB is behind LMDB in these, which the first part shows, so the later parts leave it out of them.
reads=(get get-rewritten get-many seek scan)
key_sets=(-b ogive,lmdb -k image ycsb urls "${key_files[@]}")
measure 1-speed speed
measure 2-key-sets "${reads[@]}" --effort 0.5 "${key_sets[@]}"
# These have short turns, or take much fresh memory, which makes single repeats erratic.
measure 2-key-sets-arrays get-array scan-array --repeats 9 "${key_sets[@]}"
measure 2-key-sets-loads load-sorted load-shuffled --repeats 5 "${key_sets[@]}"
measure 3-large-reads "${reads[@]}" get-array scan-array load-sorted --effort 0.5 -b ogive,lmdb -n 10M
measure 3-misses get-miss -k image ycsb "${key_files[@]}"
measure 3-misses-large get-miss -n 10M
measure 4-large-writes put put-batch put-nosync -n 10M
measure 5-small get get-miss get-many seek scan put put-nosync load-sorted --effort 0.2 -n 10k
measure 5-kilobyte get get-many seek scan put-batch put-nosync load-sorted --value-bytes 1000 -n 300k
measure 6-calls calls --effort 0.3 -b ogive,lmdb
measure 6-lmdb-api compat --effort 0.3 -b ogive,lmdb
measure 7-resources resources first-start -b ogive,lmdb
measure 8-ycsb ycsb --effort 0.25
measure 9-scale memory growth -b ogive

{
    sed '/^## Results$/q' "$page"
    echo
    "$kvbench" report "$parts"/*.json --format markdown
} >"$page.new"
mv "$page.new" "$page"
"$kvbench" report "$parts"/[123]-*.json --chart docs/ratios.png >/dev/null
