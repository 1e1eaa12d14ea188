"""What the C++ driver borrows: the user's samples, and ONNX Runtime."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qfuse._core import Error
from qfuse._data import Batch, Data, Feed, Samples
from qfuse._files import temporary_folder
from qfuse._generate import Range, generate
from qfuse._session import Session, to_floats
from qfuse._stages import Stages

Visitor = Callable[[list[NDArray[np.float32]], int], None]

JUDGED_BATCHES = 8
"""The most that a result is judged on."""
SPARE = 4
"""From four times so many batches on, one in so many is not calibrated on."""
SHORTEST_TIME, TIMING_BUDGET = 5e-4, 0.3
"""Seconds: of a run that can be timed, and for all that are."""


class Host(ExitStack):
    """See qfuse/Driver/Host.h. Leaving it closes the progress bars.

    Where the driver can go on after a failure, a method returns its message.
    """

    def __init__(self, data: Data | None, progress: bool | None) -> None:
        super().__init__()
        self.data, self.has_samples = data, data is not None
        self.hidden = None if progress is None else not progress
        self.kept: list[Batch] = []
        self.spare: list[Batch] = []
        self.origin = ""
        self._stages: Stages | None = None
        # Two models run side by side.
        self._load = lru_cache(2)(Session)
        self.callback(self._load.cache_clear)

    def _bar(self, title: str, unit: str) -> Any:
        from tqdm import tqdm

        return self.enter_context(tqdm(desc=title, unit=unit, disable=self.hidden, leave=False))

    @cached_property
    def _trial_bar(self) -> Any:
        return self._bar("Verifying", " runs")

    def _hold_back(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Keeps some of `batches`, and returns those to calibrate on."""
        first = list(itertools.islice(batches, SPARE * JUDGED_BATCHES))
        if len(first) < SPARE * SPARE:
            self.kept, self.origin = first[:JUDGED_BATCHES], "calibration"
        else:
            self.kept, self.origin = first[SPARE - 1 :: SPARE], "unseen"
            del first[SPARE - 1 :: SPARE]
            self.spare = first[: (SPARE - 1) * (JUDGED_BATCHES - len(self.kept))]
        return itertools.chain(first, batches)

    def run_all(self, model: Path, keeps_some: bool, visit: Visitor) -> None:
        assert self.data is not None
        session = self._load(model, False)
        samples = Samples(self.data, session.inputs, session.run)
        batches = self._hold_back(iter(samples)) if keeps_some else iter(samples)
        held = sum(batch.size for batch in self.kept) if self.origin == "unseen" else 0
        with self._bar("Calibrating", " samples") as bar, ThreadPoolExecutor(1) as counter:
            # One batch is counted while the next is read and run.
            counting: Future[None] | None = None
            for batch in batches:
                activations = to_floats(session.run(batch.feed, batch.label))
                if counting:
                    counting.result()
                counting = counter.submit(visit, activations, batch.size)
                bar.total = samples.total and samples.total - held
                bar.update(batch.size)
            if counting:
                counting.result()

    @cached_property
    def _stage_bar(self) -> Any:
        return self._bar("Calibrating", " stages")

    def run_stage(self, model: Path, carried: list[str], keeps_some: bool, visit: Visitor) -> None:
        assert self.data is not None
        session = Session(model)
        if self._stages is None:
            batches = iter(Samples(self.data, session.inputs, session.run))
            folder = self.enter_context(temporary_folder())
            self._stages = Stages(folder, self._hold_back(batches) if keeps_some else batches)
        for index, batch in enumerate(self._stages):
            outputs = session.run(batch.feed, batch.label)
            visit(to_floats(outputs), batch.size)
            computed = dict(zip(session.output_names, outputs, strict=True))
            self._stages.carry(index, batch.feed | computed, carried)
        self._stage_bar.update()

    def unload(self) -> None:
        self._load.cache_clear()

    def keep_samples(self, reference: Path, ranges: Mapping[bytes, Range]) -> str | None:
        if self.data is not None and not self.kept:
            # The ranges came from a file, which may stand for these very samples.
            session = self._load(reference, False)
            self.kept = list(
                itertools.islice(Samples(self.data, session.inputs, session.run), JUDGED_BATCHES)
            )
            self.origin = "given"
        elif not self.kept:
            try:
                self.kept = generate(self._load(reference, False).inputs, ranges)
            except Error as error:
                return str(error)
            self.origin = "generated"
        return None

    def keep_more(self) -> None:
        self.kept, self.spare = self.kept + self.spare, []

    def run(self, models: list[tuple[Path, bool]], batches: int, visit: Visitor) -> str | None:
        try:
            sessions = [self._load(*model) for model in models]
            for batch in self.kept[:batches]:
                outputs = [y for session in sessions for y in session.run(batch.feed, batch.label)]
                visit(to_floats(outputs), batch.size)
        except Error as error:
            return str(error)
        self._trial_bar.update()
        return None

    def run_with(self, model: Path, index: int, added: Feed, visit: Visitor) -> str | None:
        try:
            session, batch = self._load(model, False), self.kept[index]
            feed = batch.feed | {
                given.name: added[given.name].astype(given.dtype, copy=False)
                for given in session.inputs
                if given.name in added
            }
            visit(to_floats(session.run(feed, batch.label)), batch.size)
        except Error as error:
            return str(error)
        self._trial_bar.update()
        return None

    def compare_times(self, given: Path, result: Path) -> float | None:
        def measure(session: Session) -> float:
            began = time.perf_counter()
            session.run(self.kept[0].feed, self.kept[0].label)
            return time.perf_counter() - began

        try:
            sessions = [self._load(path, True) for path in (result, given)]
            # The first run allocates. The fastest of the others has met the least noise.
            rounds = int(TIMING_BUDGET / sum(map(measure, sessions)))
            if measure(sessions[1]) < SHORTEST_TIME:
                return None
            times = [list(map(measure, sessions)) for _ in range(min(max(rounds, 2), 20))]
        except Error:
            return None
        ours, theirs = np.min(times, axis=0)
        return float(ours / theirs)
