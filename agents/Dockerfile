# The agents:  docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/k8s-grace-agents:0.3.0 agents
# Only the hook and the loader depend on the platform. Both are cross-compiled, so nothing is emulated.
ARG GO=golang:1
ARG MAVEN=maven:3-eclipse-temurin-17

FROM --platform=$BUILDPLATFORM $GO AS native
ARG BUILDARCH TARGETARCH
RUN if [ "$TARGETARCH" != "$BUILDARCH" ]; then \
      apt-get update && apt-get install --yes --no-install-recommends crossbuild-essential-$TARGETARCH; fi
WORKDIR /src
COPY . .
RUN make hook loader node python ARCH=$TARGETARCH OUT=/agents
# The hook has Go's runtime linked into it. ASM's notice is inside the Java agent's jar.
RUN install -D --mode=644 "$(go env GOROOT)/LICENSE" /licenses/LICENSE-Go.txt

FROM --platform=$BUILDPLATFORM $MAVEN AS java
RUN command -v make || { apt-get update && apt-get install --yes --no-install-recommends make; }
WORKDIR /src
COPY . .
RUN make java OUT=/agents

FROM scratch
COPY --from=native /agents /agents
COPY --from=native /licenses /licenses
COPY --from=java /agents /agents
# A number, since that is all that the kubelet can check runAsNonRoot against.
USER 65532:65532
ENTRYPOINT ["/agents/hook"]
