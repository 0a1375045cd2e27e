#!/usr/bin/env bash
#SBATCH --ntasks-per-node=1
#
# Runs a command once on each node, under one collector for each, as the run slurm-JOB:
#
#   export GPUCOLLECTOR_DATA=s3://bucket/prefix    # or a folder that all nodes share
#   sbatch --nodes=2 --gpus-per-node=8 profile.sbatch \
#       bash -c 'torchrun --nnodes=2 --nproc-per-node=8 --rdzv-backend=c10d \
#           --rdzv-endpoint="$MASTER_ADDR" --rdzv-id="$SLURM_JOB_ID" train.py'
set -uo pipefail

# The login node's runtime folder does not exist on the others.
unset XDG_RUNTIME_DIR
export GPUAGENT_RUN=${GPUAGENT_RUN:-slurm-$SLURM_JOB_ID}
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR

srun gpucollector run -- "$@"
status=$?

gpucollector ranks --run "$GPUAGENT_RUN"
exit "$status"
