# One image for gateways and workers. From the root of the checkout:
#   docker build -f deploy/Dockerfile --build-context agents=PATH/TO/YOUR/PROJECT -t threadwire .

# Replaced by the build context of this name. Left empty, workers serve `echo`.
FROM scratch AS agents

FROM python:3.11-slim
ARG EXTRAS=langgraph,otel
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1

RUN useradd --uid 10001 --user-group --create-home threadwire && python -m venv /opt/venv
RUN --mount=type=bind,target=/source \
    pip install --constraint /source/constraints.txt "/source[$EXTRAS]"

WORKDIR /app
RUN --mount=type=bind,target=/source --mount=type=bind,from=agents,target=/agents \
    sh /source/deploy/install-agents.sh /agents

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000
CMD ["threadwire", "worker"]
