"""Parse: from bytes to located objects, as kubectl reads them."""

from collections.abc import Iterable

from ..model.objects import Manifest
from ..model.source import File
from .manifests import read_data, read_file


def parse_files(files: Iterable[File]) -> list[Manifest]:
    return [
        read_file(name, named) if content is None else read_data(name, content, named)
        for name, named, content in files
    ]
