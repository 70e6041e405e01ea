# Korthikanti et al., arXiv 2205.05198.
{layers: 96, hidden: 12288, heads: 96, sequence: 2048}
