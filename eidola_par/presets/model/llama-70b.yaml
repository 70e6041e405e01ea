# The dimensions of Llama 3 70B, as recalled.
{layers: 80, hidden: 8192, heads: 64, kv_heads: 8, feed_forward: 28672, gated: true,
 sequence: 8192, vocabulary: 128256, attention: fused}
