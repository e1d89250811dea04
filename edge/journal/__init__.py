"""Messages are committed to SQLite before they are published."""
