"""The pump model on a gateway: windows, signal health, measures, views and the int8 graph."""
