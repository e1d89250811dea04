#!/bin/sh
# Unpacks Debian's ARM Python and a gateway's wheels for qemu. It needs apt, but not root.
# Usage: arm_root.sh PYTHON aarch64|armv7 WHEELS FOLDER
set -eu
python=$1 target=$2 wheels=$3
rm -rf "$4" && mkdir -p "$4"
root=$(realpath "$4")
case $target in
  aarch64) debian=arm64 packages="python3.11 libstdc++6" ;;
  armv7) debian=armhf packages="python3.11 libstdc++6 python3-numpy python3-cffi python3-yaml" ;;
esac

apt=$(mktemp -d)
trap 'rm -rf "$apt"' EXIT
mkdir -p "$apt/lists/partial" "$apt/archives/partial" && : >"$apt/status"
private="-qq -o APT::Architecture=$debian -o APT::Architectures=$debian -o APT::Sandbox::User=$(id -un)
  -o Dir::State::Lists=$apt/lists -o Dir::State::status=$apt/status -o Dir::Cache=$apt"
apt-get $private update
apt-get $private install --download-only --no-install-recommends --yes $packages
for package in "$apt"/archives/*.deb; do dpkg -x "$package" "$root"; done

# The code under test comes from the checkout, so only its dependencies are unpacked.
for wheel in "$wheels"/*.whl; do
  case $wheel in */valvewatch-*) ;; *) "$python" -m zipfile -e "$wheel" "$root/wheels" ;; esac
done

# LiteRT reads this file, and crashes on the host's.
mkdir -p "$root/proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
  printf 'processor\t: %s\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n' "$core"
  printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n'
done >"$root/proc/cpuinfo"
