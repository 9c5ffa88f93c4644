"""Find files in folders, and pair them by name."""

from collections.abc import Sequence

from dseg.errors import BadInputError
from dseg.files.locations import Location

MOST_NAMED_SUFFIXES = 10


def files_by_stem(folders: Sequence[Location], suffixes: Sequence[str]) -> dict[str, Location]:
    """Return the files with these suffixes by their names without them. A file may stand for a folder."""
    found: dict[str, Location] = {}
    for folder in folders:
        if not folder.exists():
            raise BadInputError(f"{folder}: no such folder")
        single = folder.suffix in suffixes and (folder.suffix == ".zarr" or not folder.is_folder())
        for file in [folder] if single else [folder / name for name in folder.names() if not name.startswith(".")]:
            if file.suffix in suffixes:
                stem = file.name[: -len(file.suffix)]
                if found.setdefault(stem, file) != file:
                    raise BadInputError(f"{file}: has the same name as {found[stem]}")
    if not found:
        kinds = ", ".join(suffixes) if len(suffixes) <= MOST_NAMED_SUFFIXES else "image"
        raise BadInputError(f"{folders[0]}: holds no {kinds} files")
    return found


def with_truth(files: dict[str, Location], truths: dict[str, Location]) -> dict[str, tuple[Location, Location]]:
    """Pair each file with the truth of its name; `a.jpg.zarr` goes with `a.mat` too."""
    pairs = {}
    for stem, file in files.items():
        name = stem if stem in truths else stem.rpartition(".")[0]
        if name not in truths or name in pairs:
            raise BadInputError(f"{file}: has no ground truth of its own name")
        pairs[name] = file, truths[name]
    return pairs
