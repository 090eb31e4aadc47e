# An image with the wasmill binary alone. docs/cluster.md shows how a job is added to it.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package wasmill

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home wasmill
COPY --from=build /source/target/release/wasmill /usr/local/bin/wasmill
USER 10001
WORKDIR /home/wasmill
ENTRYPOINT ["wasmill"]
