"""The valve model on the gateway: one row in, one verdict out."""
