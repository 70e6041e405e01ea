"""A worked example: find the link that ECMP overloaded, and what that cost the flows on it."""

import sys
import tempfile
from pathlib import Path

import eidola_par

EXPERIMENT = {
    "seed": 1,
    "system": {
        "gpus": 128,
        "network": {
            "topology": {"kind": "fat_tree", "radix": 8},
            "link": {"bandwidth": "400Gb/s", "latency": "1us"},
        },
    },
    "workload": [
        {
            "kind": "traffic",
            "pattern": "permutation",
            "load": 0.6,
            "size": "256KiB",
            "duration": "200us",
        }
    ],
}


def main(figure_path: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = eidola_par.run(EXPERIMENT, Path(folder, "run.h5"))
        print(*run.summary()["findings"], sep="\n")

        # Totals are tables, so questions are pandas.
        links = run.links.sort_values("payload_bytes", ascending=False)
        print(links[["from", "to", "utilisation", "stall_ps"]].head(3))

        # A counter over time reads only the rows of the links that are asked for.
        queue = run.counter("queued_byte_ns", links.index[0], end="100us", interval="20us")
        print("Its mean queue in KiB:", (queue.iloc[:, 0] / 20_000 / 1024).round().tolist())

        latency_us = (run.transfers["arrived_ps"] - run.transfers["issued_ps"]) / 1e6
        print("The slowest senders' mean latency, us:")
        print(latency_us.groupby(run.transfers["from"]).mean().nlargest(3).round(1).to_string())

        run.figure("link_use").savefig(figure_path)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "link-use.png")
