# This image has the C compiler that the native engine needs.
FROM python:3.12 AS build
COPY pyproject.toml setup.py README.md /src/
COPY translator_server /src/translator_server
RUN pip wheel --no-deps --wheel-dir /wheel /src

FROM python:3.12-slim
COPY --from=build /wheel /wheel
# For example --build-arg EXTRAS='[argos,pdf]'
ARG EXTRAS=""
# A translated PDF embeds glyphs from these fonts.
RUN case "${EXTRAS}" in *pdf*) apt-get update \
    && apt-get install -y --no-install-recommends fonts-liberation2 fonts-noto-core fonts-noto-cjk \
    && rm -r /var/lib/apt/lists ;; esac
RUN pip install --no-cache-dir "$(ls /wheel/*.whl)${EXTRAS}" \
    && rm -r /wheel \
    && useradd --create-home --uid 1000 translator \
    && install -d -o translator /home/translator/.cache /home/translator/.local/share

USER 1000
WORKDIR /home/translator
VOLUME /home/translator/.cache /home/translator/.local/share
EXPOSE 5000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:5000/translator/health')"]
ENTRYPOINT ["translator-server", "--ip", "0.0.0.0"]
