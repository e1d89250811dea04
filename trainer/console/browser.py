"""Opens the console in the user's browser."""

import html
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def opened(url: str) -> Iterator[None]:
    """Go by way of a private file: every user can read a command line, and `url` has the token."""
    with tempfile.TemporaryDirectory(prefix="valvewatch-") as folder:
        page = Path(folder, "console.html")
        page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">')
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
