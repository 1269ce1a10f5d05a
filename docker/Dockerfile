# An engine's image. `orchestrate image build` makes its context: the lock and its wheels,
# fetched on the host, so that the build itself needs no network.
ARG BASE
FROM ${BASE} AS install
USER 0
COPY wheels /build
RUN sh /build/install.sh /build/engine /opt/environment

FROM ${BASE}
COPY --from=install /opt/environment /opt/environment
ENV PATH=/opt/environment/bin:${PATH} \
    LD_LIBRARY_PATH=/opt/environment/native${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
USER 65534:65534
