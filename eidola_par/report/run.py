"""What `eidola_par.load` returns: a result that can also explain and draw itself."""

from typing import TYPE_CHECKING, Any

from eidola_par.errors import InputError, suggest
from eidola_par.report.overlap import overlap
from eidola_par.report.summary import summarise
from eidola_par.results.reader import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Run(Result):
    def summary(self) -> dict[str, Any]:
        return summarise(self)

    def overlap(self, gpus: Any = None) -> "DataFrame":
        """Each GPU's time, split into compute only, hidden and exposed communication, and idle."""
        return overlap(self, range(self.gpu_count) if gpus is None else gpus)

    def figure(self, name: str, **options: Any) -> "Figure":
        """One of the report's figures. Its `savefig` writes PNG, SVG or PDF."""
        from eidola_par.report.figures.catalogue import FIGURES

        if name not in FIGURES:
            raise InputError(f"unknown figure {name!r}; {suggest(name, FIGURES)}")
        if (figure := FIGURES[name][1](self, **options)) is None:
            raise InputError(f"this run has nothing for the figure {name!r} to show", self.path)
        return figure
