"""The whole chain on synthetic data, in one command."""
