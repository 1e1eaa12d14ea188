"""The samples, and the tensors that one stage of a model leaves for the next."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from qfuse._data import Batch, Feed
from qfuse._files import read_arrays, write_arrays


class Stages:
    """Keeps each batch in a file, so that memory does not grow with the samples."""

    def __init__(self, folder: Path, batches: Iterable[Batch]) -> None:
        self.folder = folder
        self.batches: list[Batch] = []
        for index, batch in enumerate(batches):
            self.batches.append(replace(batch, feed={}))
            self.inputs = list(batch.feed)
            # An input's name need not be one that an archive takes.
            write_arrays(
                folder / f"inputs{index}.npz",
                {str(position): array for position, array in enumerate(batch.feed.values())},
            )

    def __iter__(self) -> Iterator[Batch]:
        """Each batch, with what has been carried for it among its feed."""
        for index, batch in enumerate(self.batches):
            inputs = read_arrays(self.folder / f"inputs{index}.npz", "").values()
            feed = dict(zip(self.inputs, inputs, strict=True))
            if (path := self.folder / f"carried{index}.npz").exists():
                feed |= read_arrays(path, "")
            yield replace(batch, feed=feed)

    def carry(self, index: int, tensors: Feed, names: Collection[str]) -> None:
        """Keeps those of `tensors` that have these names for a batch, and no others."""
        write_arrays(self.folder / f"carried{index}.npz", {name: tensors[name] for name in names})
