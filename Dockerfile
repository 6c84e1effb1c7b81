# docker build -t hcaloc .
# docker run --rm --network none --user "$(id -u):$(id -g)" -v "$PWD/out:/out" hcaloc --config conf/mini.toml
ARG BASE=debian:bookworm-slim
FROM $BASE

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

# Behind a proxy with its own certificates, mount their bundle for the build and name it here.
ARG CA_BUNDLE=/etc/ssl/certs/ca-certificates.crt
COPY . /opt/source
RUN export PIP_CERT="$CA_BUNDLE" SSL_CERT_FILE="$CA_BUNDLE" \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint /opt/source/constraints.txt /opt/source \
    && /opt/venv/bin/hcaloc install-kaldi \
    && /opt/venv/bin/hcaloc init /opt/s5 \
    && ln -s /out/data /out/exp /opt/s5/ \
    && useradd --uid 1000 --create-home hcaloc \
    && install -d -o hcaloc /out \
    && rm -rf /root/.cache

ENV PATH=/opt/venv/bin:$PATH MPLCONFIGDIR=/tmp/matplotlib
USER 1000:1000
WORKDIR /out
ENTRYPOINT ["bash", "-c", "mkdir -p /out/data /out/exp && exec /opt/s5/run.sh \"$@\"", "run.sh"]
