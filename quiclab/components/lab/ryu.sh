# shellcheck shell=bash
# about: the Ryu OpenFlow controller
# inputs: quiclab/components/ryu-build.txt quiclab/components/ryu.txt
python_environment
# Ryu's build uses parts of setuptools that later releases removed.
pip_install ryu-build.txt
pip_install ryu.txt --no-build-isolation
