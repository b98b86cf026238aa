# One image for the scheduler, the workers, the watcher and the API. From the repository's root:
#   docker build -f deploy/Dockerfile -t streamrec .
FROM python:3.13-slim

# Compiled kernels are used only on the kind of processor that they were compiled for. "generic" runs
# everywhere; where all machines have AVX2, build with --build-arg CPU=x86-64-v3.
ARG CPU=generic
ENV PATH=/opt/streamrec/bin:$PATH \
    STREAMREC_CACHE=/opt/streamrec/kernels \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    PYTHONUNBUFFERED=1

COPY . /opt/source
RUN python -m venv /opt/streamrec
RUN pip install --no-cache-dir --constraint /opt/source/constraints.txt \
    "/opt/source[delta,kafka,postgres,sqlite]"
RUN python /opt/source/deploy/compile_kernels.py && chmod -R a+rX /opt/streamrec/kernels

USER 10001:10001
WORKDIR /tmp
CMD ["streamrec", "--help"]
