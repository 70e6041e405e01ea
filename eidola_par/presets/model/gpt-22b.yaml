# Korthikanti et al., arXiv 2205.05198.
{layers: 48, hidden: 6144, heads: 64, sequence: 2048}
