# From the top of a clone: docker build -f deploy/Dockerfile -t evals-site .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/evals \
 && /opt/evals/bin/pip install --no-cache-dir --constraint /source/requirements.lock '/source[scale]'

FROM python:3.11-slim-bookworm
# A data folder keeps the major version that it was made with, so this one is pinned.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends postgresql-15 \
 && rm -rf /var/lib/apt/lists/* /var/lib/postgresql \
 && useradd --uid 10001 --create-home evals \
 && install --directory --owner evals --mode 700 /data /home/evals/.cache
COPY --from=build /opt/evals /opt/evals
ENV PATH=/opt/evals/bin:$PATH EVALS_DATA_DIR=/data
USER evals
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["evals-site"]
CMD ["up", "--host", "0.0.0.0"]
