"""Prints the `srun --mpi` plug-in for the MPI library that mpi4py loads."""

import mpi4py

if __name__ == "__main__":
    mpi4py.rc.initialize = mpi4py.rc.finalize = False
    try:
        from mpi4py import MPI

        library = MPI.Get_library_version()
    except (ImportError, RuntimeError):
        print("none")
    else:
        print("pmix" if "Open MPI" in library else "cray_shasta" if "CRAY" in library else "pmi2")
