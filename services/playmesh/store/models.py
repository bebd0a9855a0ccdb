"""ONNX files in Triton's repository layout: <name>/<version>/model.onnx."""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from playmesh.store import files

KEEP_NEWEST = 8
WITHDRAWN = "withdrawn.txt"


class ModelRepository:
    def __init__(self, root: Path) -> None:
        self.root = root

    def names(self) -> list[str]:
        return sorted(name for name in files.names(self.root) if self.versions(name))

    def versions(self, name: str) -> list[int]:
        """Oldest first."""
        return sorted({int(folder) for folder in self._entries(name) if _is_number(folder)})

    def strays(self, name: str) -> list[str]:
        """What may be meant as a version, and is not read as one."""
        odd = [self.root / name / e for e in self._entries(name) if not _is_number(e) or e != str(int(e))]
        unused = (
            path
            for path in odd
            if not (_is_number(path.name) and self.file(name, int(path.name)).parent == path)
        )
        return sorted(path.name for path in unused if path.suffix == ".onnx" or path.is_dir())

    def _entries(self, name: str) -> list[str]:
        try:
            return files.names(self.root / name)
        except PermissionError:  # such as lost+found
            return []

    def file(self, name: str, version: int) -> Path:
        """The folder's name may have leading zeros."""
        folder = self.root / name / str(version)
        if not os.path.lexists(folder):
            padded = (entry for entry in self._entries(name) if _is_number(entry) and int(entry) == version)
            folder = folder.with_name(min(padded, default=folder.name))
        return folder / "model.onnx"

    def publish(self, name: str, version: int, model: bytes, beside: Mapping[str, bytes] = {}) -> None:
        folder = self.file(name, version).parent
        scratch = files.scratch_name(folder)
        try:
            for file, data in {"model.onnx": model, **beside}.items():
                files.write(scratch / file, data)
            with files.writing_errors(folder):
                scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def withdraw(self, name: str, version: int, why: str) -> None:
        """Have every host's inference service stop serving a version."""
        if self.file(name, version).exists():
            files.write(self.file(name, version).with_name(WITHDRAWN), why.encode())

    def is_withdrawn(self, name: str, version: int) -> bool:
        return self.file(name, version).with_name(WITHDRAWN).exists()

    def usable_versions(self, name: str) -> list[int]:
        """For a run, whose folders have no leading zeros. It is asked often, and pathlib is slow."""
        folder = self.root / name
        return [v for v in self.versions(name) if not os.path.exists(f"{folder}/{v}/{WITHDRAWN}")]

    def thin(self, name: str, spare: Collection[int]) -> None:
        versions = self.versions(name)
        for version in versions[1:]:
            if version not in spare and not worth_keeping(version, versions[-1]):
                folder = self.file(name, version).parent
                shutil.rmtree(folder.rename(files.scratch_name(folder)), ignore_errors=True)


def _is_number(folder: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,18}", folder))


def worth_keeping(version: int, newest: int) -> bool:
    """The newest eight, then four for each doubling of age."""
    age = newest - version
    return age < KEEP_NEWEST or version % (1 << (age.bit_length() - 3)) == 0
