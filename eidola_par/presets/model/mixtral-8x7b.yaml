# The dimensions of Mixtral 8x7B, as recalled.
{layers: 32, hidden: 4096, heads: 32, kv_heads: 8, feed_forward: 14336, gated: true,
 sequence: 4096, vocabulary: 32000, attention: fused, experts: 8, top_k: 2}
