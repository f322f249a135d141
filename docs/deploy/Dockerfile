# From the root of a clone:
#   docker build -f docs/deploy/Dockerfile -t tokenwell .
#   docker run -p 127.0.0.1:7380:7380 -v "$PWD/docs/deploy:/etc/tokenwell:ro" tokenwell
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json rollup.config.js ./
COPY native-layout native-layout
COPY src src
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
RUN chmod +x /app/dist/package/cli.js && ln -s /app/dist/package/cli.js /usr/local/bin/tokenwell
# Mount the folder, not the file: a mounted file never shows an edit that replaces it.
ENV TOKENWELL_CONFIG=/etc/tokenwell/tokenwell.yaml
USER 1000
EXPOSE 7380
ENTRYPOINT ["tokenwell"]
# A container's loopback is its own, so who can reach the daemon is decided by how its port is published.
CMD ["daemon", "--host", "0.0.0.0"]
