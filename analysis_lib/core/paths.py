"""Where the book's own files are: inside the package when installed, beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent

ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parent
BOOK = ROOT / "book"
DATA = ROOT / "data"


def list_dataset_names() -> list[str]:
    """The names of the bundled data sets."""
    return sorted(path.stem for path in DATA.glob("*.csv"))
