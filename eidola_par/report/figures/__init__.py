"""Each figure, drawn once for the report, notebooks and papers."""
