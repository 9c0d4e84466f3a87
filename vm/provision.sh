#!/bin/bash
# Runs as root in a new virtual machine, which has the checkout at /vagrant.
set -e
cd /vagrant
# Git keeps line ends as they are (.gitattributes), but a Windows editor or unzipper may not have.
grep -lr "$(printf '\r')" setup.sh quiclab/components cli/completion.bash --exclude='*.pyc' |
    xargs -r sed -i 's/\r$//'
bash setup.sh exercises
