"""What one recording shows of its machine, with no training."""
