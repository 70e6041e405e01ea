"""One run: in this process, on the ranks that it was given, or on ranks that it starts."""

import sys
import threading
import traceback
from dataclasses import dataclass, field
from pathlib import Path

from eidola_par.cluster.progress import Progress
from eidola_par.config.request import Request
from eidola_par.engine.launch import launched_size
from eidola_par.errors import InputError, RunError


@dataclass
class Job:
    request: Request
    shows_progress: bool = False
    on_terminal: bool = field(default_factory=lambda: sys.stderr.isatty())

    def run(self, ranks: int | None) -> Path:
        given = launched_size()
        if given > 1 and ranks not in (None, given):
            raise InputError(f"-n {ranks} contradicts the {given} ranks that the launcher started")
        if given > 1 or ranks in (None, 1):
            return self.run_here(threading.Event())
        from eidola_par.cluster.launcher import launch

        assert ranks
        return launch(self, ranks)

    def run_here(self, stop: threading.Event) -> Path:
        """Runs this process's share. An error that the other ranks cannot know of ends them."""
        from eidola_par.engine.ranks import Ranks
        from eidola_par.simulation import simulate

        ranks = Ranks.world()
        try:
            with Progress(self.shows_progress, self.on_terminal) as progress:
                return simulate(self.request, ranks, progress, stop)
        except InputError:
            raise
        except BaseException as error:
            if ranks.size == 1:
                raise
            if isinstance(error, RunError | MemoryError):
                print(f"error on rank {ranks.rank}: {error or 'out of memory'}", file=sys.stderr)
            elif not isinstance(error, KeyboardInterrupt):
                traceback.print_exc()
            ranks.abort(1)
            raise
