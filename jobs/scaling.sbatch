#!/bin/bash
# One experiment on 1, 2, 4... ranks:  sbatch jobs/scaling.sbatch CONFIG DIR
# Each summary has its times under "wall".
#SBATCH --job-name=eidola-scaling --ntasks=16 --time=01:00:00
set -e

# Your site: load MPI and Eidola, and name srun's plug-in (pmi2 for MPICH, pmix for Open MPI).
# module load mpich; source "$HOME/eidola/bin/activate"
plugin=pmi2

mkdir -p "$2"
for ((ranks = 1; ranks <= SLURM_NTASKS; ranks *= 2)); do
  srun --mpi="$plugin" --ntasks="$ranks" eidola run "$1" -o "$2/$ranks.h5"
  eidola summary "$2/$ranks.h5" --json >"$2/$ranks.json"
  eidola diff "$2/1.h5" "$2/$ranks.h5"
done
