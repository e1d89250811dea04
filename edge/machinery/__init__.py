"""The physics of a rotating machine: its speed, its orders, and what they show."""
