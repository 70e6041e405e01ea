"""Collectives against measurements: the nccl-tests table, its logs, and the fit."""
