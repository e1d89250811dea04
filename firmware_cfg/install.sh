#!/bin/sh
# Installs a gateway on Debian 12 with no network. Run it as root.
# Usage: install.sh WHEELS    (wheelhouse, from `make wheelhouse`, or its aarch64 or armv7)
#
# The image must already have python3-venv and, on armv7, python3-numpy and python3-cffi,
# and for IEC 104 python3-yaml.
set -eu
wheels=$1
here=$(dirname "$0")

# Not by uname: a 32-bit system may run on a 64-bit kernel, as Raspberry Pi OS does.
case $(dpkg --print-architecture) in
  arm64) target=aarch64 ;;
  armhf) target=armv7 ;;
  *) target=$(uname -m) ;;
esac
[ ! -d "$wheels/$target" ] || wheels=$wheels/$target
if ! ls "$wheels"/*"$target"*.whl >/dev/null 2>&1; then
  echo "$wheels has no wheels for this system, which is $target; copy wheelhouse/$target" >&2
  exit 1
fi

# Debian's packages are reached only where there is no wheel for them.
python3.11 -m venv --system-site-packages /opt/valvewatch
/opt/valvewatch/bin/pip install --quiet --no-index --no-deps --force-reinstall "$wheels"/*.whl

id valvewatch >/dev/null 2>&1 || useradd --system --home-dir /var/lib/valvewatch valvewatch
install -d -o valvewatch -g valvewatch -m 750 /var/lib/valvewatch
install -d -g valvewatch -m 750 /etc/valvewatch
[ -e /etc/valvewatch/gateway.toml ] || install -g valvewatch -m 640 "$here/gateway.toml" /etc/valvewatch
install -m 644 "$here/valvewatch.service" /etc/systemd/system
ln -sf /opt/valvewatch/bin/valvewatch-edge /usr/local/bin/

echo "Edit /etc/valvewatch/gateway.toml, try it with valvewatch-edge check, and then:"
echo "  systemctl daemon-reload && systemctl enable --now valvewatch"
