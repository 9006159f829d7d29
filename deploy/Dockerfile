# One image for both servers and the command line. From the repository's root:
#   docker build -f deploy/Dockerfile -t localhost/hashmesh:dev .
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
COPY . /source
RUN sh /source/deploy/image/install.sh

FROM ${BASE_IMAGE}
COPY --from=build /opt/hashmesh /opt/hashmesh
# A new named volume takes its owner from this folder.
RUN install -d -o 10001 -g 10001 /data
ENV PATH=/opt/hashmesh/bin:$PATH HOME=/tmp
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["hashmesh"]
