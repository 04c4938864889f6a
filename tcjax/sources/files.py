"""From the files and folders that a user names to files, and to their text."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from tcjax.errors import TcjaxError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_MOST_TEXT_BYTES = 500_000_000


def find_files(paths: Paths) -> dict[Path, bool]:
    """Each file once, and whether it was named itself rather than found in a folder."""
    files: dict[Path, bool] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if path.is_dir():
            for folder, subfolders, names in os.walk(path, followlinks=True):
                subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
                for name in sorted(name for name in names if not name.startswith(".")):
                    files.setdefault(Path(folder, name), False)
        elif path.exists():
            files[path] = True
        else:
            raise TcjaxError(f"{path} does not exist. Check the path.")
    return files


def read_texts(path: Path) -> dict[Path, str]:
    """The text of a file, or of each file in a zip. There is none in over 500 MB, as unpacked."""
    sources: dict[Path, Path | zipfile.Path] = {path: path}
    try:
        with ExitStack() as stack:
            size = path.stat().st_size
            if zipfile.is_zipfile(path):
                archive = stack.enter_context(zipfile.ZipFile(path))
                members = [member for member in archive.infolist() if not member.is_dir()]
                sources = {path / m.filename: zipfile.Path(archive, m.filename) for m in members}
                size = sum(member.file_size for member in members)
            return {
                name: source.read_text(encoding="utf-8-sig", errors="replace")
                for name, source in sources.items()
                if size <= _MOST_TEXT_BYTES
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise TcjaxError(f"{path} is damaged ({error}). Download it again.") from None
