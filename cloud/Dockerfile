# The image for BACKEND=kubernetes. Build it from the top of the checkout:
#   docker build -f cloud/Dockerfile -t deepspeech2:0.2.0 .
#   docker build -f cloud/Dockerfile -t deepspeech2:0.2.0-gpu --build-arg PADDLE=gpu --build-arg CUDA=cu126 .
FROM python:3.11-bookworm AS build
ARG PADDLE=cpu
# Not PyPI's paddlepaddle-gpu, which is built for CUDA 11.8, brings neither CUDA nor cuDNN, and does not run on an H100.
# Paddle 3 comes from Paddle's own index, and brings CUDA, cuDNN and NCCL. The node supplies the driver.
# docs/install.md says which CUDA build suits which card.
ARG CUDA=cu126
ARG PADDLE_GPU_INDEX=https://www.paddlepaddle.org.cn/packages/stable/$CUDA/
RUN python -m venv /opt/deepspeech2
ENV PATH=/opt/deepspeech2/bin:$PATH PIP_NO_CACHE_DIR=1
RUN if [ "$PADDLE" = gpu ]; then pip install --index-url "$PADDLE_GPU_INDEX" "paddlepaddle-gpu>=3,<4"; fi
COPY . /source
RUN DEEPSPEECH2_PADDLE="$PADDLE" pip install "/source[s3,sftp]"

FROM python:3.11-slim-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/deepspeech2 /opt/deepspeech2
ENV PATH=/opt/deepspeech2/bin:$PATH
# Where some clusters' device plugins mount the driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["deepspeech2"]
