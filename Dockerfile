# The webhook:  docker build --tag REGISTRY/k8s-grace:0.3.0 .
ARG BASE=python:3.11-slim

FROM $BASE AS build
WORKDIR /src
COPY . .
RUN python3 -m venv /opt/k8s-grace \
    && /opt/k8s-grace/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/k8s-grace/bin/pip uninstall --yes pip setuptools \
    && /opt/k8s-grace/bin/python -c 'import k8s_grace_webhook.server'

FROM $BASE
COPY --from=build /opt/k8s-grace /opt/k8s-grace
ENV PATH=/opt/k8s-grace/bin:$PATH
# A number, since that is all that the kubelet can check runAsNonRoot against.
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["k8s-grace-webhook"]
CMD ["serve", "--host=*"]
