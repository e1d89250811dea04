"""Time, files, names, records and the main loop, which everything else builds on."""
