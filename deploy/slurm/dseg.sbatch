#!/bin/sh
# Runs the client and the scheduler; they submit the workers that the job file asks for. With dseg on the PATH:
#   sbatch dseg.sbatch job.toml IMAGES -o RESULTS
#SBATCH --job-name=dseg-batch
#SBATCH --cpus-per-task=1
#SBATCH --mem=3G
#SBATCH --time=12:00:00
#SBATCH --dependency=singleton
#SBATCH --output=dseg-%j.log

exec dseg batch "$@"
