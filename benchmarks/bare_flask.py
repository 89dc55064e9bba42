"""The yardstick of `own_cost`: a Flask route that only sends its JSON body back."""

from flask import Flask, Response, jsonify, request

app = Flask(__name__)


@app.post("/translator/translate")
def echo() -> Response:
    return jsonify(request.get_json())


@app.get("/health")
def health() -> str:
    return "ok"
