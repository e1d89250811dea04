"""`python -m edge` is `valvewatch-edge`."""

from edge.cli import main

main(prog_name="valvewatch-edge")
