"""Packs the checks' results into one archive, small enough for any way of copying it off a borrowed machine."""

import tarfile
import zlib

LARGEST_ARCHIVE = 15 << 20
LONGEST_LOG = 2 << 20
ROOM_FOR_A_HEADER = 2048


def pack(folder, archive):
    """Takes the report and the end of the log, then the other files from the smallest up. Returns those left out."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    files.sort(key=lambda path: (path.name != "report.json", path.name != "log.txt", path.stat().st_size))
    left_out, room = [], LARGEST_ARCHIVE
    partial = archive.with_name(archive.name + ".partial")
    with tarfile.open(partial, "w:gz", compresslevel=6) as tar:
        for path in files:
            member = tar.gettarinfo(path, f"results/{path.relative_to(folder)}")
            with path.open("rb") as file:
                start = max(0, member.size - LONGEST_LOG) if path.name == "log.txt" else 0
                member.size -= start
                file.seek(start)
                packed = len(zlib.compress(file.read(member.size), 6)) + ROOM_FOR_A_HEADER
                if packed > room:
                    left_out.append(member.name)
                    continue
                room -= packed
                file.seek(start)
                tar.addfile(member, file)
    partial.replace(archive)
    return left_out
