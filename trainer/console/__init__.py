"""The web page on the workstation: live state, trends, captures, labels and models."""
