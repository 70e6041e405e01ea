#!/bin/bash
# A sweep, shared among an array's tasks:  sbatch jobs/array.sbatch CONFIG DIR KEY=V1,V2...
# Number the tasks from 1. Submit it again to run only what is missing.
#SBATCH --job-name=eidola-sweep --array=1-8 --time=01:00:00

# Your site: load Eidola.
# source "$HOME/eidola/bin/activate"

eidola sweep "$1" -o "$2" "${@:3}" --part "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_MAX"
