# The example job's image, on top of the one that the Dockerfile at the root makes.

FROM wasmill
COPY totals.toml running-total.wasm /job/
