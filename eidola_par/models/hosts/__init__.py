"""The host side: reads that need tags, address translation, the cache, and staging in host memory.

None of this is compiled unless the system has a host, or its GPUs have a limit on reads.
"""
