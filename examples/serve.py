"""Serve a saved model over HTTP, on this machine only.

python examples/serve.py                              # train a small model, serve it, ask it once, and stop
python examples/serve.py edu_exp.fastforest           # serve your own until Ctrl-C
curl localhost:8000/predict -d '{"edu": 3, "exp": 80}'

POST a record or a list of records to /predict, or for a classifier to /predict_proba. GET / names the columns.
"""

import argparse
import json
import threading
from contextlib import closing, suppress
from http import HTTPStatus
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

from fastforest import RandomForestClassifier, load, save

MAX_BODY_BYTES = 10_000_000


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # A client can then keep its connection open.
    disable_nagle_algorithm = True  # Otherwise the body of each answer would wait for the client's acknowledgement.
    timeout = 60  # An idle connection gives up its thread after this many seconds.

    def do_GET(self):
        if self.path == "/":
            self.answer(
                HTTPStatus.OK, columns=self.server.columns, classes=getattr(self.server.model, "classes_", None)
            )
        else:
            self.answer(HTTPStatus.NOT_FOUND, error="GET / names the columns, and POST /predict predicts.")

    def do_POST(self):
        length, method = self.headers.get("Content-Length", ""), self.server.methods.get(self.path)
        if not length.isdecimal():
            self.answer(HTTPStatus.LENGTH_REQUIRED, error="The request needs a Content-Length.")
        elif float(length) > MAX_BODY_BYTES:
            self.answer(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, error=f"Send at most {MAX_BODY_BYTES:,} bytes at once.")
        else:
            body = self.rfile.read(int(length))
            if method is None:
                self.answer(HTTPStatus.NOT_FOUND, error=f"POST to {' or '.join(self.server.methods)}.")
            else:
                self.predict(method, body)

    def predict(self, method, body):
        try:
            predictions = method(json.loads(body))
        except (ValueError, TypeError, RecursionError) as error:
            # The message is safe to send: it quotes the key or the cell at fault, and never a level of the model.
            self.answer(HTTPStatus.BAD_REQUEST, error=str(error))
        else:
            self.answer(HTTPStatus.OK, predictions=predictions)

    def answer(self, status, **fields):
        body = json.dumps(fields, default=lambda x: x.tolist() if isinstance(x, np.ndarray) else str(x)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status != HTTPStatus.OK:
            self.send_header("Connection", "close")  # The request's body may still be unread.
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *arguments):
        """A line of log for each request would take longer than its prediction."""


class ModelServer(ThreadingHTTPServer):
    """All threads share one model. They need no lock, because predicting does not change it."""

    request_queue_size = 128

    def __init__(self, path, port):
        self.model = load(path)
        self.columns = [self.model.schema_.name(j) for j in range(self.model.n_features_in_)]
        names = [name for name in ("predict", "predict_proba") if hasattr(self.model, name)]
        self.methods = {f"/{name}": getattr(self.model, name) for name in names}
        for method in self.methods.values():  # The kernels are loaded now, so that the first request need not wait.
            method(dict.fromkeys(self.columns))
        super().__init__(("127.0.0.1", port), Handler)


def demonstrate():
    records = [{"colour": colour, "size": size} for colour in ("red", "green") for size in (1, 2, 7, 8)]
    labels = ["cherry", "cherry", "apple", "apple", "grape", "grape", "apple", "apple"]
    save(RandomForestClassifier(random_state=0).fit(records * 5, labels * 5), "fruit.fastforest")
    with ModelServer("fruit.fastforest", port=0) as server:  # Port 0 asks the system for a free one.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with closing(HTTPConnection(*server.server_address)) as client:
            client.request("POST", "/predict", request := json.dumps({"size": 1.5, "colour": "red"}))
            print(f"POST /predict {request}\n{client.getresponse().read().decode()}")
        server.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", type=Path, help="a file that fastforest.save wrote")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free port")
    arguments = parser.parse_args()
    if arguments.model is None:
        return demonstrate()
    try:
        server = ModelServer(arguments.model, arguments.port)
    except (OSError, ValueError, OverflowError) as error:
        parser.error(f"cannot serve {arguments.model} on port {arguments.port}: {error}")
    with server, suppress(KeyboardInterrupt):
        print(f"Serving {arguments.model} at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
