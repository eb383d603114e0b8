# From the top of the repository: docker build -f docker/Dockerfile -t pgbraid .
FROM debian:bookworm-slim AS build
SHELL ["/bin/bash", "-c"]
WORKDIR /src
COPY scripts/lib scripts/lib
RUN source scripts/lib/common.sh && install_packages "${build_packages[@]}" dpkg-dev file
COPY CHANGELOG.md CMakeLists.txt LICENSE SECURITY.md ./
COPY cmake cmake
COPY config config
COPY docs docs
COPY include include
COPY src src
RUN source scripts/lib/common.sh && configure build -DPGBRAID_TESTS=OFF && build build package

FROM debian:bookworm-slim
# The package would pick any free id, and mounted files need a known one.
RUN --mount=from=build,source=/src/build,target=/build \
    groupadd --gid 6432 pgbraid \
    && useradd --uid 6432 --gid 6432 --no-create-home --shell /usr/sbin/nologin pgbraid \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive \
       apt-get install -y --no-install-recommends ca-certificates /build/pgbraid_*.deb \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o pgbraid -g pgbraid /run/pgbraid
USER 6432:6432
EXPOSE 6432 9127
# Lets open transactions finish. SIGTERM would wait for idle clients too.
STOPSIGNAL SIGINT
ENTRYPOINT ["pgbraid"]
CMD ["/etc/pgbraid/pgbraid.ini"]
