# Parallel HDF5. After creating this environment, run `pip install .` in it.
name: eidola
channels: [conda-forge]
dependencies:
  - python=3.12
  - h5py=*=mpi_mpich*
  - mpi4py
  - numba=0.68
  - pip
