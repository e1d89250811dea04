"""What the console runs in a child process: `train`, `retrain`, and a build with a given key."""

import sys
from pathlib import Path

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from codegen.build import build
from edge.errors import PlainErrors
from trainer.cli.field import retrain
from trainer.cli.main import train
from trainer.cli.options import FOLDER, NEW_PATH
from trainer.progress import say


@click.command("build")
@click.argument("model_dir", type=FOLDER)
@click.argument("out", type=NEW_PATH)
def build_with_key(model_dir: Path, out: Path) -> None:
    """The key comes on stdin, where no other process can read it."""
    key = Ed25519PrivateKey.from_private_bytes(sys.stdin.buffer.read())
    for note in build(model_dir, out, key).notes:
        say(note)


if __name__ == "__main__":
    PlainErrors(commands=[train, retrain, build_with_key])()
