import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes without newline translation, and its path."""

    def write_content(content, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write_content
