# The agents:  docker buildx build --platform linux/amd64,linux/arm64 --tag REGISTRY/k8s-grace-agents:0.2.0 agents
# Only the hook depends on the platform, and Go compiles it for either, so nothing is emulated.
ARG GO=golang:1
ARG MAVEN=maven:3-eclipse-temurin-17

FROM --platform=$BUILDPLATFORM $GO AS hook
ARG TARGETARCH
WORKDIR /src
COPY hook .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /hook .

FROM --platform=$BUILDPLATFORM $MAVEN AS java
WORKDIR /src
COPY java .
RUN mvn --batch-mode --quiet package

FROM scratch
COPY --from=hook /hook /agents/hook
COPY --from=java /src/target/agent.jar /agents/java/
COPY node/*.cjs /agents/node/
COPY python /agents/python
# A number, since that is all that the kubelet can check runAsNonRoot against.
USER 65532:65532
ENTRYPOINT ["/agents/hook"]
