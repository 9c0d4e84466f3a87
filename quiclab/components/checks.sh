# shellcheck shell=bash
# about: the test runner and the linters
# inputs: quiclab/components/checks.txt
host_packages git shellcheck cppcheck
python_environment
pip_install checks.txt
