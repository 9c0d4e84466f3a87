#!/bin/sh
# The runner's images wait for its simulator with this. Our network is ready before they start, so
# all that is left is to run any command after "--".
while [ $# -gt 0 ] && [ "$1" != -- ]; do shift; done
if [ $# -gt 1 ]; then
    shift
    exec "$@"
fi
