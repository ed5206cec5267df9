"""The SQL macros, as `.sql` files."""

from importlib.resources import files


def scripts() -> list[str]:
    """The text of every macro file, in the order of their names."""
    found = sorted(files(__name__).iterdir(), key=lambda path: path.name)
    return [path.read_text(encoding="utf-8") for path in found if path.name.endswith(".sql")]
