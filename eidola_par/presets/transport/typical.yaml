# Fitted by analysis/validation.py; docs/validation.md has the data and the errors.
{step: 5.668us, rendezvous: 5.199us, flush: 7.179us, ring_step: 1.000us, efficiency: 0.9278}
