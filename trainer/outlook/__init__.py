"""Which machine to look at first, and when its figures will reach their limits."""
