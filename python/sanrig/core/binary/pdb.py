"""The identity of a PDB file, after LLVM's "The PDB File Format"."""

import struct
from mmap import ACCESS_READ, mmap
from pathlib import Path
from uuid import UUID

_MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
_INFO_STREAM, _DBI_STREAM = 1, 3
_DELETED = 0xFFFFFFFF


def pdb_key(path: Path) -> str:
    """Return a PDB's GUID and age, spelled as in the `build_id` of its binary; "" for anything but a whole PDB."""
    try:
        with open(path, "rb") as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as file:
            starts = _stream_starts(file)
            guid = UUID(bytes_le=struct.unpack_from("<12x16s", file, starts[_INFO_STREAM])[0])
            # The info stream has an age too, but source indexing raises that one without touching the binary.
            (age,) = struct.unpack_from("<8xI", file, starts[_DBI_STREAM])
    except (OSError, ValueError, LookupError, struct.error):
        return ""
    return f"{guid.hex.upper()}{age:X}"


def _stream_starts(file: mmap) -> dict[int, int]:
    """Return the offset at which each of a PDB's first streams starts. A PDB is a small file system."""
    magic, block_size, _, blocks, directory_size, _, block_map = struct.unpack_from("<32s6I", file)
    if magic != _MAGIC or block_size < 512 or not directory_size <= blocks * block_size <= len(file):
        raise ValueError("not a whole PDB")
    numbers = struct.unpack_from(f"<{_blocks_for(directory_size, block_size)}I", file, block_map * block_size)
    directory = b"".join(file[number * block_size : (number + 1) * block_size] for number in numbers)
    streams, *sizes = struct.unpack_from(f"<{_DBI_STREAM + 2}I", directory)
    starts, position = {}, 4 + 4 * streams
    for stream, size in enumerate(sizes):
        if size not in (0, _DELETED):
            starts[stream] = struct.unpack_from("<I", directory, position)[0] * block_size
            position += 4 * _blocks_for(size, block_size)
    return starts


def _blocks_for(size: int, block_size: int) -> int:
    return -(-size // block_size)
