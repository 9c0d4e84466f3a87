# shellcheck shell=bash
# about: Dask, for sweeps on many machines
# needs: python
# inputs: quiclab/components/cluster.txt
"$(folder python)/bin/pip" install --no-cache-dir --disable-pip-version-check --require-hashes \
    --target "$TARGET/lib" --requirement "$RECIPES/cluster.txt"
