"""The workstation's half of the field loop: pull, label, retrain, deploy."""
