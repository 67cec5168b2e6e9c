#!/usr/bin/env bash
# Uploads a corpus and submits a training job. docs/cloud.md explains each variable.
#
#   TRAIN_MANIFEST=data/manifest.train DEV_MANIFEST=data/manifest.dev \
#   CLOUD_DATA_DIR=s3://speech/data CLOUD_MODEL_DIR=s3://speech/run-1 \
#   BACKEND=slurm NUM_NODE=2 NUM_GPU=4 IS_LOCAL=False \
#   cloud/pcloud_submit.sh [--wait] [--dry_run] [-- FLAGS FOR TRAIN]
set -euo pipefail

checkout=$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "${BASH_SOURCE[0]}")")/.." && pwd)
python=${PYTHON:-}
if [[ -z $python ]]; then
    python=python3
    [[ ! -x $checkout/.venv/bin/python ]] || python=$checkout/.venv/bin/python
fi
if [[ -f $checkout/setup.py ]]; then
    export PYTHONPATH=$checkout${PYTHONPATH:+:$PYTHONPATH}
fi

command=(cloud submit)
for pair in \
    TRAIN_MANIFEST:train_manifest DEV_MANIFEST:dev_manifest VOCAB_FILE:vocab_path MEAN_STD_FILE:mean_std_path \
    CLOUD_DATA_DIR:cloud_data_dir CLOUD_MODEL_DIR:cloud_model_dir BACKEND:backend JOB_NAME:job_name IMAGE:image \
    NUM_CPU:num_cpu NUM_GPU:num_gpu NUM_NODE:num_nodes NUM_PSERVER:num_pservers MEMORY:memory \
    IS_LOCAL:is_local BATCH_SIZE:batch_size; do
    variable=${pair%:*}
    [[ -z ${!variable:-} ]] || command+=("--${pair#*:}=${!variable}")
done

exec "$python" -m deepspeech2 "${command[@]}" "$@"
