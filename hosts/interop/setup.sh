#!/bin/sh
# The runner's images set up their routes with this. The lab has done that.
mkdir -p /logs/qlog
