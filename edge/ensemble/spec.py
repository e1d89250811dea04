"""What an ensemble says about itself, and the names of its files."""

from edge.pump.model import VibrationSpec

GRAPH_FILE = "ensemble.tflite"
SCALING_FILE = "scaling.npz"
FAMILIARITY_FILE = "familiarity.npz"
ORDERS_FILE = "orders.npz"  # absent if no healthy recording showed orders, and in version 1
ANSWERS_FILE = "answers.npz"


class EnsembleSpec(VibrationSpec):
    members: tuple[str, ...] = ()  # none for a baseline
    views: tuple[str, ...] = ()  # in the order of the graph's input; version 1 names none
    graded: bool = False  # whether it has expected levels, which version 1 lacks
