"""Paths that a user names, expanded into the files inside them: folders, zip, 7z, gz and zst."""

import gzip
import io
import lzma
import secrets
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from lobtui.data.notes import Notes
from lobtui.errors import InputError

TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".dat"}
_CONTAINERS = {".parquet", ".feather", ".arrow", ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson"}
DATA_SUFFIXES = TEXT_SUFFIXES | _CONTAINERS | {".dbn", ".data"}
SIMULATED_MARK = "SIMULATED.txt"
MAX_EXPANSION, SAFE_BYTES = 1000, 1 << 28  # order books compress about 30 times at best
_FEW_MEMBERS = 16
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


@dataclass(frozen=True)
class InputFile:
    name: str  # without folders or a compression suffix
    folder: str  # the folder or archive that holds it
    stream: Callable[[], Any]
    named: bool = False  # the user named this very file, so it may not be passed over
    simulated: bool = False
    path: Path | None = None  # set when the bytes lie on disk as they are
    packed: int = 0  # its size on disk, where only unpacking it tells how large it is
    maybe_late: bool = False  # it was exported from a recording that is not known to have come on time
    notes: Notes = field(default_factory=Notes, compare=False)

    def __str__(self) -> str:
        return f"{self.folder}/{self.name}"

    @property
    def suffix(self) -> str:
        """The ending that tells its format. A converted file keeps its name, and so its path tells."""
        return (self.path or PurePosixPath(self.name)).suffix.lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.reporting_damage():
            file = self.stream()
        with file:
            yield file

    def read(self, file: IO[bytes], size: int = -1) -> bytes:
        with self.reporting_damage():
            if size < 0:
                return b"".join(iter(lambda: self.read(file, 1 << 24), b""))
            block = file.read(size)
            if self.packed:
                _check_expansion(self, self.packed, file.tell())
            return block

    @contextmanager
    def reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (*_DAMAGE, RuntimeError) as error:
            raise InputError(f"{self} cannot be read: {error}") from None


def expand(paths: Iterable[Path], scratch: Path, named: Collection[Path] | None = None) -> list[InputFile]:
    """Every data file under the paths, once each. A 7z archive is staged in `scratch`."""
    found: dict[str, InputFile] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not path.is_file() and not path.is_dir():
            raise InputError(f"{path} is a pipe or a device, and a table is read more than once. Save it as a file.")
        for member in walk(path):
            for file in _files_in(member, scratch, named=member == path and (named is None or path in named)):
                found.setdefault(str(Path(file.folder).resolve() / file.name), file)
    return list(found.values())


def walk(path: Path) -> list[Path]:
    """A file, or the visible files under a folder, leaving out any lobtui store or session among them."""
    if not path.is_dir():
        return [path]
    if (path / "manifest.lock").exists() or (path / "events.jsonl").exists():
        return []
    children = [child for child in sorted(path.iterdir()) if not _is_hidden(child.name)]
    # A pipe would block, a broken link would fail, and a link to a folder could loop.
    children = [child for child in children if child.is_file() or (child.is_dir() and not child.is_symlink())]
    return [file for child in children for file in walk(child)]


def _files_in(path: Path, scratch: Path, *, named: bool) -> list[InputFile]:
    suffix = path.suffix.lower()
    if suffix in (".zip", ".7z"):
        members = _zip_members(path) if suffix == ".zip" else _7z_members(path, scratch)
        simulated = any(PurePosixPath(name).name == SIMULATED_MARK for name, _ in members)
        size = path.stat().st_size
        files = [
            _source(PurePosixPath(name).name, str(path / name.lstrip("/")).rpartition("/")[0], stream, simulated, size)
            for name, stream in members
            if not any(map(_is_hidden, PurePosixPath(name).parts))
        ]
        return [file for file in files if _is_data(file)]
    file = on_disk(path, named=named)
    return [file] if named or _is_data(file) else []


def on_disk(path: Path, *, named: bool = False) -> InputFile:
    mark = path.with_name(SIMULATED_MARK)
    simulated = mark.exists() and path.name.removesuffix(".gz") in _listed(mark, mark.stat().st_mtime_ns)
    return _source(path.name, str(path.parent), partial(path.open, "rb"), simulated, path.stat().st_size, named, path)


@lru_cache(maxsize=8)
def _listed(mark: Path, mtime_ns: int) -> set[str]:
    return set(mark.read_text(errors="replace").splitlines())


def _source(
    name: str,
    folder: str,
    stream: Callable[[], Any],
    simulated: bool,
    size: int,
    named: bool = False,
    path: Path | None = None,
) -> InputFile:
    stem, _, suffix = name.rpartition(".")
    if suffix.lower() == "gz":
        return InputFile(stem, folder, lambda: gzip.open(path or stream()), named, simulated, packed=size)
    if suffix.lower() == "zst":
        return InputFile(stem, folder, lambda: _Unzstd(stream()), named, simulated, packed=size)
    return InputFile(name, folder, stream, named, simulated, path)


class _Unzstd(io.BufferedIOBase):
    """Arrow's stream, which cannot tell how far it has come."""

    def __init__(self, source: IO[bytes] | str) -> None:
        import pyarrow as pa

        self._stream, self._place = pa.CompressedInputStream(source, "zstd"), 0

    def read(self, size: int | None = -1) -> bytes:
        block: bytes = self._stream.read(None if size == -1 else size)
        self._place += len(block)
        return block

    read1 = read

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._place

    def close(self) -> None:
        self._stream.close()
        super().close()


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__", "~$")) and name not in (".", "..")


def _is_data(file: InputFile) -> bool:
    name = file.name.lower()
    return PurePosixPath(name).suffix in DATA_SUFFIXES and "readme" not in name and file.name != SIMULATED_MARK


def _check_expansion(path: object, packed: int, unpacked: int) -> None:
    if unpacked > max(SAFE_BYTES, MAX_EXPANSION * packed):
        raise InputError(f"{path} would unpack to over {MAX_EXPANSION} times its size, which market data does not.")


def _zip_members(path: Path) -> list[tuple[str, Callable[[], Any]]]:
    try:
        archive = zipfile.ZipFile(path)  # open for as long as its members are in use
    except zipfile.BadZipFile:
        raise InputError(f"{path} is not a whole zip file. Was its download cut short?") from None
    members = [info for info in archive.infolist() if not info.is_dir()]
    _check_expansion(path, path.stat().st_size, sum(info.file_size for info in members))
    if len(members) > _FEW_MEMBERS:
        return [(info.filename, partial(archive.open, info)) for info in members]
    archive.close()  # a vendor's zip for each day would use up the files that a process may hold open
    return [(info.filename, partial(_zip_member, path, info)) for info in members]


def _zip_member(path: Path, info: zipfile.ZipInfo) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        return archive.open(info)


def _7z_members(path: Path, scratch: Path) -> list[tuple[str, Callable[[], Any]]]:
    """A solid 7z can only be read front to back, so stage its members, as zstd to spare the disk."""
    import py7zr
    import pyarrow as pa
    from py7zr.io import NullIO, WriterFactory

    class Staged(NullIO):
        def __init__(self) -> None:
            self.path = scratch / f"{secrets.token_hex(8)}.zst"
            self._stream = pa.CompressedOutputStream(str(self.path), "zstd")

        def write(self, data: bytes | bytearray) -> int:
            return self._stream.write(data)

        def close(self) -> None:
            self._stream.close()

    staged: dict[str, Staged] = {}

    class Stager(WriterFactory):
        def create(self, filename: str) -> Staged:
            staged[filename] = Staged()
            return staged[filename]

    try:
        with py7zr.SevenZipFile(path) as archive:
            _check_expansion(path, path.stat().st_size, sum(info.uncompressed for info in archive.list()))
            archive.extractall(factory=Stager())
    except py7zr.exceptions.PasswordRequired:
        raise InputError(f"{path} needs a password. Unpack it, and import the folder.") from None
    except (py7zr.exceptions.ArchiveError, lzma.LZMAError, EOFError, ValueError) as error:
        raise InputError(f"{path} is not a whole 7z file ({error}). Was its download cut short?") from None
    for member in staged.values():
        member.close()
    return [(name, partial(_Unzstd, str(member.path))) for name, member in staged.items()]
