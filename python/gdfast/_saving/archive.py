"""The container: named arrays and a JSON header in one ``.npz``, with no pickle."""

import json
import math
import os
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

Arrays: TypeAlias = dict[str, NDArray[Any]]

FORMAT, VERSION = "gdfast model", 1
#: gdfast does not compress, but a small file that someone else has compressed is still read.
_MOST_GROWTH = 1 << 26
_DIRECTORY_ENTRY = b"PK\x01\x02"


def write(path: str | os.PathLike[str], header: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **header}, allow_nan=False)
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: the folder {target.parent} does not exist")
    if target.is_dir():
        raise IsADirectoryError(f"cannot save {path}: it is a folder; add a name for the file")
    draft = target.with_name(f".gdfast-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    foreign = f"{path} is not a gdfast model; load() reads the files that Model.save writes"
    with open(os.fspath(path), "rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(foreign)
        limit = os.fstat(file.fileno()).st_size + _MOST_GROWTH
        try:
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive, limit)
                is_ours = isinstance(header, dict) and header.get("format") == FORMAT
                version = header.get("version") if is_ours else None
                if version == VERSION:
                    return header, _read_arrays(archive, archive.namelist(), limit)
        # zipfile and NumPy report damage in many ways, depending on the byte that was hit.
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            SyntaxError,
            TokenError,
            ValueError,
        ) as error:
            raise damaged(path, error) from error
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} is in version {version} of the model format, from a newer gdfast; this one "
            f"reads up to version {VERSION}. Upgrade gdfast."
        )
    raise ValueError(foreign)


def damaged(path: str | os.PathLike[str], cause: object) -> ValueError:
    return ValueError(
        f"{path} is truncated or damaged: {cause}. Copy it again, or save the model afresh."
    )


def _read_header(archive: zipfile.ZipFile, limit: int) -> Any:
    if "header.npy" not in archive.namelist():
        return None
    text = _read_arrays(archive, ["header.npy"], limit)["header"].tobytes()
    return json.loads(text) if text.startswith(b"{") else None


def _read_arrays(archive: zipfile.ZipFile, names: list[str], limit: int) -> Arrays:
    arrays, claimed = {}, 0
    for name in names:
        _verify(archive, name, limit - claimed)
        with archive.open(name) as member:
            # NumPy allocates whatever an array claims before it reads a byte.
            is_short = npy.read_magic(member) == (1, 0)
            read_shape = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
            shape, _, dtype = read_shape(member)
            claimed += math.prod(max(1, abs(side)) for side in shape) * max(1, dtype.itemsize)
            if claimed > limit:
                raise ValueError(
                    f"it claims {claimed:,} bytes of arrays, and the limit for a file of its size "
                    f"is {limit:,}"
                )
            member.seek(0)
            arrays[name.removesuffix(".npy")] = npy.read_array(member, allow_pickle=False)
    return arrays


def _verify(archive: zipfile.ZipFile, name: str, limit: int) -> None:
    entry = archive.getinfo(name)
    if entry.file_size > limit:
        raise ValueError(f"{name} claims {entry.file_size:,} bytes, and the limit is {limit:,}")
    # The directory has no checksum, and a damaged length in it hides the entries that follow.
    if _DIRECTORY_ENTRY in entry.extra + entry.comment:
        raise ValueError(f"its directory breaks off at {name}")
    # A member's checksum is tested at its end, where a damaged header may not lead NumPy.
    with archive.open(entry) as member:
        while member.read(1 << 20):
            pass
