"""One machine: from deliveries to diagnoses, alarms and state. No I/O happens here."""
