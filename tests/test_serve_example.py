"""examples/serve.py answers over HTTP as the saved model does."""

import json
import runpy
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

import fastforest as ff
from tests.drawn_models import make_table

SCRIPT = Path(__file__).parents[1] / "examples" / "serve.py"
TABLE, LABELS, SCORE = make_table(0)
TABLE = TABLE[["size", "colour", "flag", "day"]].assign(size=TABLE["size"].round(3))
RECORDS = json.loads(TABLE.to_json(orient="records", date_format="iso"))


@contextmanager
def serving(model, folder):
    ff.save(model, folder / "model.fastforest")
    with runpy.run_path(str(SCRIPT))["ModelServer"](folder / "model.fastforest", port=0) as server:
        assert server.server_address[0] == "127.0.0.1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def ask(port, path, body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as client:
        client.request("GET" if body is None else "POST", path, body, headers)
        response = client.getresponse()
        return response.status, json.load(response)


@pytest.fixture(scope="module")
def forest():
    return ff.RandomForestClassifier(10, random_state=0).fit(TABLE, LABELS)


@pytest.fixture(scope="module")
def port(forest, tmp_path_factory):
    with serving(forest, tmp_path_factory.mktemp("served")) as port:
        yield port


def test_a_list_of_records_gets_the_answers_of_the_frame(forest, port):
    assert ask(port, "/") == (200, {"columns": list(TABLE), "classes": forest.classes_.tolist()})
    for method in ("predict", "predict_proba"):
        expected = getattr(forest, method)(TABLE).tolist()
        assert ask(port, f"/{method}", json.dumps(RECORDS)) == (200, {"predictions": expected})


def test_eight_clients_at_once_get_their_own_answers(forest, port):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda record: ask(port, "/predict_proba", json.dumps({"id": 7} | record)), RECORDS)
        assert [answer["predictions"][0] for _, answer in answers] == forest.predict_proba(TABLE).tolist()


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "words"),
    [
        ("/predict", '{"size": 1}', {}, 400, "lacks the keys 'colour'"),
        ("/predict", json.dumps(RECORDS[0] | {"size": "big"}), {}, 400, "'big'"),
        ("/predict", json.dumps(RECORDS[0] | {"colour": ["red"]}), {}, 400, "colour"),
        ("/predict", "{", {}, 400, "Expecting"),
        ("/predict", "[]", {}, 400, ""),
        ("/predict", "null", {}, 400, ""),
        ("/predict", "", {"Content-Length": "-1"}, 411, "Content-Length"),
        ("/predict", "", {"Content-Length": "10000001"}, 413, "at most 10,000,000 bytes"),
        ("/fit", "{}", {}, 404, "/predict or /predict_proba"),
        ("/predict", None, {}, 404, "POST /predict"),
    ],
)
def test_a_bad_request_is_told_why(port, path, body, headers, status, words):
    found, answer = ask(port, path, body, **headers)
    assert found == status and words in answer["error"]


def test_a_regressor_that_was_fitted_without_names(tmp_path):
    model = ff.DecisionTreeRegressor().fit(np.array([[0.0, 5], [1, 5]]), [10, 20])
    with serving(model, tmp_path) as port:
        assert ask(port, "/") == (200, {"columns": ["x0", "x1"], "classes": None})
        assert ask(port, "/predict", "[[1, 5], [0, null]]") == (200, {"predictions": [20, 10]})
        assert ask(port, "/predict_proba", "[[1, 5]]")[0] == 404


def test_the_command_serves_until_it_is_interrupted(forest, tmp_path):
    ff.save(forest, tmp_path / "model.fastforest")
    command = [sys.executable, SCRIPT, tmp_path / "model.fastforest", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(process.stdout.readline().rsplit(":", 1)[1])
            assert ask(port, "/predict", json.dumps(RECORDS[0]))[1]["predictions"] == forest.predict(TABLE[:1]).tolist()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("cell", [7, 7.0, "7.0", 0, True, "SECRET", " secret0", "other", ["x"], {"x": 1}, 1e999])
@pytest.mark.parametrize("n_rows", [1, 40])
def test_no_answer_or_warning_quotes_a_level(tmp_path, recwarn, capfd, cell, n_rows):
    levels = [{"code": code, "word": f"secret{i}"} for i, code in enumerate(["007", "0007", "secret", "Secret"])]
    with serving(ff.DecisionTreeRegressor().fit(levels * 3, range(12)), tmp_path) as port:
        bodies = [[{"code": None, "word": None} | {name: cell}] * n_rows for name in ("code", "word")]
        answers = [ask(port, "/predict", json.dumps(body)) for body in bodies]
    said = f"{answers} {[str(warning.message) for warning in recwarn]} {capfd.readouterr()}"
    said = said.replace(repr(cell), "") if isinstance(cell, str) else said  # The request may be quoted.
    assert "007" not in said and "ecret" not in said
    if cell == 7:
        assert answers[0][0] == 400 and "'code'" in answers[0][1]["error"]
