# shellcheck shell=bash
# about: the test runner and the linters
# inputs: quiclab/components/checks.txt hosts/browser/package-lock.json
host_packages git shellcheck cppcheck tshark
python_environment
pip_install checks.txt
npm_install
ln -s "$TARGET/node_modules/.bin/eslint" "$TARGET/bin/"
