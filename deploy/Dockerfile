# From the repository's root: docker build -f deploy/Dockerfile -t errand .

FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/errand/errand/internal/version.release=$VERSION" -o /errand ./cmd/errand

FROM docker.io/library/debian:trixie-slim
# The toolhost merges with git and runs checks and commands in bubblewrap. Add their toolchains in an image built on this one.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home errand \
    # Any user may write here, since a toolhost runs as the owner of its workspace.
    && install -d -m 1777 /state
COPY --from=build /errand /usr/local/bin/errand
ENV ERRAND_STATE_DIR=/state/errand
USER 10001:10001
ENTRYPOINT ["errand"]
