"""The report: one HTML file with no script, and its figures inside it."""

import base64
import inspect
import io
from pathlib import Path
from typing import Any

import jinja2
import yaml
from matplotlib.figure import Figure

from eidola_par.config.units import format_size, format_time
from eidola_par.report import text
from eidola_par.report.diff import differences
from eidola_par.report.figures.catalogue import FIGURES
from eidola_par.report.figures.path import comparison
from eidola_par.report.groups import link_tiers
from eidola_par.report.summary import summarise
from eidola_par.results.reader import Result

_DPI = 160
_MOST_SETTINGS_CHARACTERS = 50_000


def render_report(results: list[Result]) -> str:
    """Of one run, or of two that it also compares."""
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(time=lambda us: format_time(us * 1e6), size=format_size)
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    sections = []
    for key, (title, draw) in FIGURES.items():
        images = [_image(draw(result)) for result in results]
        if any(images):
            sections.append(
                {"key": key, "title": title, "about": inspect.getdoc(draw), "images": images}
            )
    compared = len(results) > 1
    return template.render(
        runs=[_about(result) for result in results], sections=sections, compared=compared,
        job_header=text.JOB_HEADER, changes=differences(*results) if compared else [],
        comparison=_image(comparison(*results)) if compared else None,
    )  # fmt: skip


def _image(figure: Figure | None) -> str | None:
    if figure is None:
        return None
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=_DPI, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(data.getvalue()).decode()


def _about(result: Result) -> dict[str, Any]:
    summary = summarise(result)
    tiers = (
        result.links.groupby(link_tiers(result), sort=False)["utilisation"]
        if len(result.links)
        else []
    )
    settings = yaml.safe_dump(
        result.settings, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    return summary | {
        "name": result.path.name,
        "headline": text.headline(summary),
        "blocked_text": text.blocked_text(summary) if summary["status"] == "deadlock" else [],
        "fabric_text": text.transformer_text(summary) + text.fabric_text(summary),
        "job_rows": text.job_rows(summary),
        "tiers": [(name, len(use), use.mean(), min(use.max(), 1)) for name, use in tiers],
        "kernels": _longest_kernels(result),
        "settings": settings[:_MOST_SETTINGS_CHARACTERS],
    }


def _longest_kernels(result: Result) -> list[tuple[str, int, float]]:
    """On the GPU that computed longest."""
    spans = result.spans(result.gpus["compute_ps"].idxmax()).query("activity == 'compute'")
    times_us = ((spans["end_ps"] - spans["start_ps"]) / 1e6).groupby(spans["name"], observed=True)
    longest = times_us.agg(["size", "sum"]).nlargest(8, "sum")
    return list(longest.itertuples())
