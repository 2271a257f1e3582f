#!/usr/bin/env bash
#SBATCH --job-name=table1
#SBATCH --array=1-1350
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=01:00:00
#
# Tasks 1 to 900 are the paper's, and the rest are ours. From the repository's root:
#   sbatch experiments/table1/table1.sbatch out/table1
#   .venv/bin/python -m experiments.table1 --preset paper --out out/table1 --gather
# Where a cluster caps arrays at 1,000, add --array=1-900, and leave out --gather to run the rest.
set -euo pipefail
"${PYTHON:-.venv/bin/python}" -m experiments.table1 \
  --preset "${PRESET:-paper}" --out "${1:-out/table1}" --index "$SLURM_ARRAY_TASK_ID"
