#!/bin/sh
# Copy the project at $1 into the working directory, without its secrets and local state, and install what it needs.
set -eu

archive=$(mktemp)
tar -C "$1" -cf "$archive" --exclude='.env' --exclude='.env.*' --exclude='*.env' --exclude=.git --exclude=.venv \
    --exclude=./venv --exclude=node_modules --exclude=__pycache__ --exclude=.threadwire --exclude=.langgraph_api .
tar -xf "$archive" --no-same-owner
rm "$archive"
# The image's user owns none of this, and must still read it.
chmod -R a+rX .

if [ -f requirements.txt ]; then
    pip install --requirement requirements.txt
elif grep -qs '^\[project\]' pyproject.toml; then
    pip install --editable .
fi
