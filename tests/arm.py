"""Debian's ARM Python under qemu, from the folders that `make arm-roots` fills."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
TARGETS = {
    "aarch64": ("qemu-aarch64-static", "cortex-a53", "aarch64-linux-gnu"),
    "armv7": ("qemu-arm-static", "cortex-a7", "arm-linux-gnueabihf"),
}


def arm_root(target):
    return ROOT / "build" / "arm" / target


def arm_python(target, qemu, *qemu_options):
    """The argument list that starts it."""
    root, (_, cpu, triple) = arm_root(target), TARGETS[target]
    environment = {
        "PYTHONHOME": root / "usr",
        "PYTHONPATH": f"{ROOT}:{root}/wheels:{root}/usr/lib/python3/dist-packages",
        "PYTHONDONTWRITEBYTECODE": "",
        "LD_LIBRARY_PATH": f"{root}/usr/lib/{triple}/blas:{root}/usr/lib/{triple}/lapack",
    }
    settings = [part for name, value in environment.items() for part in ("-E", f"{name}={value}")]
    return [qemu, "-cpu", cpu, "-L", root, *qemu_options, *settings, root / "usr/bin/python3.11"]
