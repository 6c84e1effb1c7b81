# docker build -t hcaloc .
# docker run --rm --network none --user "$(id -u):$(id -g)" -v "$PWD/out:/out" hcaloc --config conf/mini.toml
ARG BASE=python:3.14-slim-bookworm
FROM $BASE AS system

# Behind a proxy with its own certificates, put their bundle beside this file as ca-bundle.crt. It stays in this stage.
FROM system AS build
COPY . /opt/source
RUN bundle=/opt/source/ca-bundle.crt \
    && if [ -f $bundle ]; then cat $bundle >>/etc/ssl/certs/ca-certificates.crt; fi \
    && export PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt \
    && python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --constraint /opt/source/constraints.txt /opt/source \
    && /opt/venv/bin/hcaloc install-kaldi \
    && /opt/venv/bin/hcaloc init /opt/s5 \
    && ln -s /out/data /out/exp /opt/s5/ \
    && rm -rf /opt/source

FROM system
COPY --from=build /opt /opt
RUN useradd --uid 1000 --create-home hcaloc && install -d -o hcaloc /out

ENV PATH=/opt/venv/bin:$PATH MPLCONFIGDIR=/tmp/matplotlib
USER 1000:1000
WORKDIR /out
ENTRYPOINT ["bash", "-c", "mkdir -p /out/data /out/exp && exec /opt/s5/run.sh \"$@\"", "run.sh"]
