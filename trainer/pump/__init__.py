"""Training the pump ensemble: data, members, coach, evaluation and report."""
