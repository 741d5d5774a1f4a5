# Adds DLOCK to the official Redis or Valkey image. Run `make dist`, and then, in the same folder:
#   docker build -f deploy/docker/Dockerfile --build-arg BASE=valkey/valkey:9 -t dlock .
ARG BASE=redis:8

FROM $BASE AS files
COPY target/dist/*.tar.gz deploy/docker/*.conf deploy/docker/dlock-node /in/
WORKDIR /in
RUN tar -xzf dlock-*-linux-"$(uname -m)".tar.gz --strip-components 1 \
 && sha256sum -c SHA256SUMS \
 && { ./dlock --version || { echo 'The base image needs glibc. Alpine has none.' >&2; exit 1; }; } \
 && install -D -m 755 -t /out/bin dlock dlock-node \
 && install -D -m 755 -t /out/lib/dlock libdlock.so \
 && install -D -m 644 -t /out/share/dlock LICENSE single.conf server.conf sentinel.conf

FROM $BASE
COPY --from=files /out/ /usr/local/
# This is the server's dir. The module's files there must outlast the container.
WORKDIR /data
VOLUME /data
# The entry point of each official image starts its own server when it is given a .conf file.
CMD ["/usr/local/share/dlock/single.conf"]
