"""Progress bars on standard error, for work that lasts."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_QUIET_SECONDS = 1.0


@dataclass(frozen=True)
class Progress:
    """Draws bars if `shown`. Work that ends within a second draws nothing."""

    shown: bool = False

    @contextmanager
    def bar(self, what: str, total: float | None = None) -> Iterator[Callable[[float], object]]:
        """Yield a function that advances a bar by some amount."""
        if not self.shown:
            yield lambda amount: None
            return
        from tqdm import tqdm

        with tqdm(desc=what, total=total, delay=_QUIET_SECONDS, leave=False, unit_scale=True) as bar:
            yield bar.update

    @contextmanager
    def watching(self, what: str, percent: Callable[[], float]) -> Iterator[None]:
        """A bar for work that holds this thread. `percent` is negative while it is not known."""
        if not self.shown:
            yield
            return
        done = threading.Event()

        def watch() -> None:
            with self.bar(what, 100) as advance:
                shown = 0.0
                while not done.wait(0.2):
                    shown, before = max(shown, percent()), shown
                    advance(shown - before)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
