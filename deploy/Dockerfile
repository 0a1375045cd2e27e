# An image that runs the collector, or hands the agent to another container:
#   scripts/package && docker build -f deploy/Dockerfile -t gpuagent:0.1.0 dist
FROM debian:13-slim
COPY gpuagent_*.deb /tmp/
# The certificates are for a bucket's endpoint.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /tmp/gpuagent_*.deb \
    && rm -rf /var/lib/apt/lists/* /tmp/gpuagent_*.deb \
    && useradd --uid 61000 --user-group --create-home --home-dir /var/lib/gpuagent gpuagent
USER 61000:61000
ENTRYPOINT ["gpucollector"]
CMD ["serve"]
