"""The progress display of long jobs: one transient line on standard error, if it is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

lazy from rich import progress as rich_progress
lazy from rich.console import Console

from tallybayes.i18n import Message

# Rich's default of 30 seconds is shorter than a slow batch.
_SPEED_ESTIMATE_SECONDS = 3600

_is_suppressed = ContextVar("is_progress_suppressed", default=False)


class ProgressTracker:
    """Receives the progress of one job. By default it displays nothing."""

    def __init__(self, *, is_visible: bool = False, delay: float = 0.0) -> None:
        self._is_visible = is_visible
        self._delay = delay
        self._start_time = monotonic()
        self._row_count = 0
        self._display: rich_progress.Progress | None = None

    def update(
        self,
        stage: Message | str | None = None,
        *,
        row_count: int = 0,
        fraction: float | None = None,
    ) -> None:
        """Report the current `stage`, `row_count` more rows, or the completed `fraction`."""
        self._row_count += row_count
        elapsed = monotonic() - self._start_time
        if not self._is_visible or elapsed < self._delay:
            return
        if self._display is None:
            self._display = _create_display()
        task_id = self._display.task_ids[0]
        if stage is not None:
            self._display.update(task_id, description=str(stage))
        if fraction is not None:
            detail = self._format_detail(fraction, elapsed)
            remaining = Message("common.progress.remaining")
            self._display.update(
                task_id, total=1, completed=fraction, detail=detail, remaining=remaining
            )
        self._display.start()

    def close(self) -> None:
        """Erase the display."""
        if self._display is not None:
            self._display.stop()

    def _format_detail(self, fraction: float, elapsed: float) -> str:
        if not self._row_count:  # a cluster reports finished partitions, not rows
            return f"{fraction:.0%}"
        rate = self._row_count / max(elapsed, 1e-3)
        return str(Message("common.progress.rows", row_count=self._row_count, rate=rate))


@contextmanager
def track_progress(delay: float = 0.0) -> Iterator[ProgressTracker]:
    """Yield a tracker that displays its updates once `delay` seconds have passed.

    Only the outermost of nested trackers is displayed.
    """
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    tracker = ProgressTracker(is_visible=is_terminal and not _is_suppressed.get(), delay=delay)
    was_suppressed = _is_suppressed.get()
    # No token is used, as a generator that holds this block may be closed in another context.
    _is_suppressed.set(True)
    try:
        yield tracker
    finally:
        _is_suppressed.set(was_suppressed)
        tracker.close()


@contextmanager
def suppress_progress(is_suppressed: bool = True) -> Iterator[None]:
    """Hide progress, for a caller that prints to the terminal while the job runs."""
    with _is_suppressed.set(is_suppressed):
        yield


def _create_display() -> rich_progress.Progress:
    display = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        "{task.fields[detail]}",
        rich_progress.TimeRemainingColumn(),
        "{task.fields[remaining]}",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=_SPEED_ESTIMATE_SECONDS,
    )
    display.add_task("", total=None, detail="", remaining="")
    return display
