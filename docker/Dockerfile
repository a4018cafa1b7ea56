# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu  -t molscatter:cpu  .
#   docker build -f docker/Dockerfile --target cuda -t molscatter:cuda .

FROM condaforge/miniforge3 AS base
ENV PATH=/opt/molscatter/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
COPY .python-version /source/
RUN conda create --yes --prefix /opt/molscatter "python=$(cat /source/.python-version)" pip \
    && conda clean --all --yes \
    && useradd --create-home --uid 10001 chemist \
    && install -d -o chemist -m 700 /data /prefect
COPY pyproject.toml README.md constraints.txt /source/
COPY molscatter /source/molscatter
WORKDIR /data
ENTRYPOINT ["molscatter"]

# pip's torch brings the CUDA libraries with it; the host gives only the driver.
FROM base AS cuda
RUN pip install --constraint /source/constraints.txt "/source[dask]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

# conda-forge's torch is built without them, which saves gigabytes. Its releases lag PyPI's.
FROM base AS cpu
RUN conda install --yes --prefix /opt/molscatter pytorch-cpu \
    && conda clean --all --yes \
    && sed --in-place '/^torch==/d' /source/constraints.txt \
    && pip install --constraint /source/constraints.txt "/source[dask]"
USER 10001
