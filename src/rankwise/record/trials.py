"""The values that a search has chosen so far. Their results are in the run folders."""

from pathlib import Path

from rankwise.errors import write_error
from rankwise.record.files import has_keys, safe_output_path, write_json
from rankwise.record.folder import make_folder, read_sweep_file
from rankwise.record.identity import Config
from rankwise.record.result import FORMAT


def read_search(sweep: Path) -> Config:
    """Read a search's space and trials from its folder. Empty if that holds no search."""
    return read_sweep_file(_file(sweep))


def write_search(sweep: Path, search: Config) -> None:
    """Store a search's space and trials in its folder."""
    make_folder(sweep)
    try:
        write_json(_file(sweep), {**search, "format": FORMAT})
    except OSError as error:
        raise write_error(sweep, error, "Use another out=.") from None


def _file(sweep: Path) -> Path:
    """The path of the file that holds a search's space and trials."""
    return safe_output_path(sweep / "search.json", has_keys("format", "space", "trials"))
