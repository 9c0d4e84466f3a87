# shellcheck shell=bash
# about: quiclab's Python environment (Mininet, aioquic, seaborn)
# inputs: quiclab/components/python.txt
python_environment
pip_install python.txt
