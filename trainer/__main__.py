"""`python -m trainer` is `valvewatch`."""

from trainer.cli.main import main

if __name__ == "__main__":  # child processes import this module again
    main(prog_name="valvewatch")
