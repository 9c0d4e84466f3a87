# shellcheck shell=bash
# about: Node.js and Puppeteer, which drive Chromium
# inputs: hosts/browser/package-lock.json
npm_install --omit=dev
ln -s /usr/bin/node "$TARGET/bin/node"
