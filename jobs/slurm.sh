#!/bin/bash
#SBATCH --job-name=orchestrate
#SBATCH --nodes=2
#SBATCH --exclusive
#SBATCH --gpus-per-node=8
#SBATCH --mem=0
#SBATCH --time=01:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# Usage: sbatch slurm.sh job.yaml [OPTIONS]
# With exec, Slurm waits for the report when the job is cancelled.
exec orchestrate submit "$@" --slurm
