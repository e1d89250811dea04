import pytest

from trainer.readers import text


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes exactly as given, and returns the path."""

    def write(content, name="export.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Lets a file of a few thousand rows take the path of a large one."""
    monkeypatch.setattr(text, "BLOCK_BYTES", 16_384)
