"""The broker connection and the public messages."""
