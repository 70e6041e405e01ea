"""The figures of a report, in order. Each returns None if a run has nothing for it to show."""

from collections.abc import Callable

from matplotlib.figure import Figure

from eidola_par.report.figures import latency, layout, links, path, timeline

FIGURES: dict[str, tuple[str, Callable[..., Figure | None]]] = {
    "critical_path": ("Critical path", path.critical_path),
    "timeline": ("Timeline", timeline.timeline),
    "link_use": ("Link use over time", links.link_use),
    "topology": ("Hot spots in the topology", layout.topology),
    "traffic": ("Traffic matrix", layout.traffic_matrix),
    "queues": ("Queues and stalls", links.queues),
    "transfer_times": ("Transfer latency", latency.transfer_times),
    "collective_times": ("Collective times", latency.collective_times),
    "polling": ("Polling against data", links.polling),
    "overlap": ("Exposed and hidden communication", path.exposed_communication),
}
