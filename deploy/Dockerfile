# From the repository's root: docker build -f deploy/Dockerfile -t dseg .
FROM python:3.13-slim

# Kernels are cached for one kind of CPU, so they are built for a class that most servers are in (AVX2).
# On Arm, pass --build-arg CPU=generic.
ARG CPU=x86-64-v3
ENV NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES="" NUMBA_CACHE_DIR=/var/cache/dseg HOME=/tmp

COPY pyproject.toml README.md LICENSE NOTICE /source/
COPY dseg /source/dseg
RUN pip install --no-cache-dir "/source[all]" \
    && rm -r /source \
    && useradd --uid 10001 dseg

COPY deploy/precompile.py /usr/local/share/dseg/
# numba reads a cache only where it can write, and a run may choose another user than the image's.
RUN python /usr/local/share/dseg/precompile.py && chmod -R a+rwX /var/cache/dseg

USER 10001
WORKDIR /data
CMD ["dseg", "--help"]
