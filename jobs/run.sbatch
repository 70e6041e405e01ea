#!/bin/bash
# One run that survives the time limit:  sbatch jobs/run.sbatch CONFIG OUT.h5
#SBATCH --job-name=eidola --ntasks=8 --time=01:00:00
# Two minutes before the limit, Slurm asks the ranks for a checkpoint.
#SBATCH --signal=USR1@120 --requeue --open-mode=append

# Your site: load MPI and Eidola, and name srun's plug-in (pmi2 for MPICH, pmix for Open MPI).
# module load mpich; source "$HOME/eidola/bin/activate"
plugin=pmi2

srun --mpi="$plugin" eidola run "$1" -o "$2"  # goes on from the checkpoint, if there is one
status=$?
if [ "$status" = 75 ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
