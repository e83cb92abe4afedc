FROM golang:1.26.8-alpine3.24 AS build
WORKDIR /src
COPY . .
ARG VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.released=$VERSION" -o /graphkeep ./cmd/graphkeep

FROM alpine:3.24
RUN addgroup -g 10001 graphkeep && adduser -D -u 10001 -G graphkeep graphkeep \
    && mkdir /data && chown graphkeep:graphkeep /data
COPY --from=build /graphkeep /usr/local/bin/graphkeep
USER 10001:10001
WORKDIR /data
EXPOSE 8080
# A front end and a worker both answer this, with or without TLS, if they are started with --bind 0.0.0.0:8080.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["graphkeep", "ready", "--port", "8080"]
ENTRYPOINT ["graphkeep"]
CMD ["serve", "--init", "--root", "/data", "--bind", "0.0.0.0:8080"]
