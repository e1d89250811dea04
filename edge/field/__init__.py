"""The gateway's half of the field loop: commands, installed models and captures."""
