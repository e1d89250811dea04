"""Runs history through a gateway's engine, in simulated time."""
