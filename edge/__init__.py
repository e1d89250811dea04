"""The gateway runtime, and everything that training and serving must share."""

__version__ = "0.1.0"
