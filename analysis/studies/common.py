"""What the studies share: a scratch folder, and where their figures go."""

import argparse
import itertools
import tempfile
from pathlib import Path

import eidola_par
from eidola_par.report.text import columns

FIGURES = Path(__file__).parents[2] / "docs" / "figures"


class Study:
    def __init__(self, description: str) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--figures", type=Path, default=FIGURES, help="the folder for figures")
        self.figures = parser.parse_args().figures
        self._scratch = tempfile.TemporaryDirectory()
        self.folder, self._numbers = Path(self._scratch.name), itertools.count()

    def run(self, config: dict, overrides: dict | None = None):
        output = self.folder / f"{next(self._numbers)}.h5"
        result = eidola_par.run(config, output, overrides=overrides)
        assert result.status == "complete", result
        return result

    def save(self, figure, name: str) -> None:
        figure.savefig(self.figures / f"{name}.png")
        print(f"Wrote {self.figures / name}.png")


def show(header, rows) -> None:
    print("\n".join(columns(header, rows)))
