# From the repository's root: docker build -f deploy/Dockerfile -t opcua-onnx .
FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE config.yaml config.schema.json /source/
COPY nodesets /source/nodesets
COPY examples/models /source/examples/models
COPY opcua_onnx /source/opcua_onnx
RUN python -m venv /opt/opcua-onnx && /opt/opcua-onnx/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin opcua-onnx \
    && install -d -o opcua-onnx -m 0750 /var/lib/opcua-onnx
COPY --from=build /opt/opcua-onnx /opt/opcua-onnx
ENV PATH=/opt/opcua-onnx/bin:$PATH ORT_DISABLE_TELEMETRY=1
USER 10001
# Mount the folder of config.yaml here. It needs `dataDir: /var/lib/opcua-onnx`.
WORKDIR /etc/opcua-onnx
VOLUME /var/lib/opcua-onnx
EXPOSE 4840 8080
ENTRYPOINT ["opcua-onnx"]
CMD ["serve"]
