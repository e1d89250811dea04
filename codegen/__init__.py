"""Compiles a fitted model directory into a signed bundle."""
