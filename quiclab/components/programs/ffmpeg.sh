# shellcheck shell=bash
# about: ffmpeg, which encodes the video ladders
host_packages ffmpeg
ln -s /usr/bin/ffmpeg /usr/bin/ffprobe "$TARGET/bin/"
