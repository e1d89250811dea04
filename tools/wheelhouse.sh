#!/bin/sh
# Collects every wheel that an offline install needs.
# Usage: wheelhouse.sh PYTHON FOLDER TARGET...    (workstation, x86_64, aarch64, armv7)
set -eu
python=$1 folder=$2
shift 2
pip() { "$python" -m pip --quiet --disable-pip-version-check "$@"; }

# A gateway runs Debian 12: Python 3.11 and glibc 2.36.
download() {
  machine=$1
  shift
  platforms=$(for minor in $(seq 17 36); do echo "--platform manylinux_2_${minor}_$machine"; done)
  pip download --dest "$dest" --only-binary :all: --python-version 3.11 \
    --platform "manylinux2014_$machine" $platforms "$@"
}

for target; do
  dest=$folder/$target
  rm -rf "$dest"
  pip wheel --no-deps --wheel-dir "$dest" .
  wheel=$(ls "$dest"/valvewatch-*.whl)
  case $target in
    workstation) pip wheel --wheel-dir "$dest" "$wheel[workstation,modbus,opcua,iec104]" hatchling editables ;;
    aarch64 | x86_64) download "$target" "$wheel[modbus,opcua,iec104]" ;;
    armv7) download armv7l --no-deps --requirement firmware_cfg/armv7-wheels.txt ;;
    *) echo "unknown target $target" >&2 && exit 2 ;;
  esac
done
