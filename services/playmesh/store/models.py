"""ONNX files in Triton's repository layout: <name>/<version>/model.onnx."""

import shutil
from collections.abc import Collection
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
        try:
            folders = files.names(self.root / name)
        except PermissionError:  # such as lost+found
            return []
        return sorted(int(f) for f in folders if f.isascii() and f.isdigit() and str(int(f)) == f)

    def file(self, name: str, version: int) -> Path:
        return self.root / name / str(version) / "model.onnx"

    def publish(self, name: str, version: int, model: bytes) -> None:
        folder = self.file(name, version).parent
        scratch = files.scratch_name(folder)
        try:
            files.write(scratch / "model.onnx", model)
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
        return [version for version in self.versions(name) if not self.is_withdrawn(name, version)]

    def thin(self, name: str, spare: Collection[int]) -> None:
        versions = self.versions(name)
        for version in versions[1:]:
            if version not in spare and not worth_keeping(version, versions[-1]):
                folder = self.file(name, version).parent
                shutil.rmtree(folder.rename(files.scratch_name(folder)), ignore_errors=True)


def worth_keeping(version: int, newest: int) -> bool:
    """The newest eight, then four for each doubling of age."""
    age = newest - version
    return age < KEEP_NEWEST or version % (1 << (age.bit_length() - 3)) == 0
