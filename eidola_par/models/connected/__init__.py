"""Fabrics that may reorder, pause or lose packets.

There a transfer travels on a *connection* that numbers its packets, and each port has a *gate*.
None of this runs, or takes room, unless a fabric's protocol `connects`.
"""
