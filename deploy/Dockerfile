# One image for the coordinator and for sites. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t fedpca .
FROM python:3.12-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/fedpca && /opt/fedpca/bin/pip install --no-cache-dir .

FROM python:3.12-slim
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp fedpca \
    && install -d -o fedpca -g fedpca -m 700 /var/lib/fedpca /work
COPY --from=build /opt/fedpca /opt/fedpca
ENV PATH=/opt/fedpca/bin:$PATH \
    FEDPCA_STATE=/var/lib/fedpca/coordinator \
    FEDPCA_HOME=/var/lib/fedpca/site \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /work
EXPOSE 7443
CMD ["fedpca-coordinator", "serve"]
