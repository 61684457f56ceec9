FROM node:24-alpine AS build
WORKDIR /source
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run prepare && rm -r dist/functions

# The bundle holds every dependency, so the image needs only Node itself: no npm, no node_modules.
FROM alpine:3
RUN apk add --no-cache libstdc++
COPY --from=build /usr/local/bin/node /usr/local/bin/node
WORKDIR /opt/millwright
COPY --from=build /source/package.json /source/LICENSE ./
COPY --from=build /source/dist dist
RUN ln -s /opt/millwright/dist/millwright.js /usr/local/bin/millwright
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 65532:65532
EXPOSE 10258
ENTRYPOINT ["millwright"]
CMD ["--help"]
