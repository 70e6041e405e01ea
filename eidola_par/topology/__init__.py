"""Settings or files to a graph, its routes and its partition over ranks."""
