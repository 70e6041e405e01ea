"""Collectives as NCCL and RCCL run them. Sizes mean what they mean to nccl-tests."""
