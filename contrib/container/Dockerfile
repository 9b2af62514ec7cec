# postern, with Node for servers that start with npx. From the top of the source tree:
#
#   docker build -f contrib/container/Dockerfile -t postern .
#
# BASE may be any image of Debian 12 or 13.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS build
WORKDIR /src
COPY contrib/install-packages contrib/
RUN contrib/install-packages dpkg-dev file
COPY . .
RUN cmake -S . -B build && cmake --build build -j "$(nproc)" --target package

FROM ${BASE}
COPY --from=build /src/build/postern_*.deb /tmp/
# The account has a fixed number, so that a volume keeps its owner from one image to the next.
RUN groupadd --gid 10001 postern \
    && useradd --uid 10001 --gid postern --home-dir /var/lib/postern --shell /usr/sbin/nologin postern \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        /tmp/postern_*.deb npm sqlite3 \
    && install -d -m 0700 -o postern -g postern /srv/files \
    && apt-get clean && rm -rf /tmp/postern_*.deb /var/lib/apt/lists/*

USER 10001:10001
# The data directory is at its default place in this home, so no command needs --data.
ENV HOME=/var/lib/postern
WORKDIR /var/lib/postern
VOLUME /var/lib/postern
EXPOSE 8750
HEALTHCHECK CMD ["postern", "status"]
ENTRYPOINT ["postern"]
CMD ["serve", "--listen", ":8750"]
