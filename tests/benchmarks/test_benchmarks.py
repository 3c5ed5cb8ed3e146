import json
import sys
import time

import numpy as np
import pandas as pd
import pytest
from numba import njit

from benchmarks import cases, chart, libraries, measure, race, ranger, report, scaling, serving, tables, variants
from benchmarks.cases import Case
from benchmarks.gil import CAN_SAMPLE, held_share
from benchmarks.measure import Limits


@pytest.fixture
def table(tmp_path):
    """A Parquet file with strings, missing values and one missing target."""
    rng = np.random.default_rng(0)
    size = rng.random(201)
    frame = pd.DataFrame({"size": size, "colour": rng.choice(["red", "blue", None], 201), "gappy": rng.random(201)})
    frame.loc[::5, "gappy"] = np.nan
    frame["target"] = [None, *np.where(size[1:] > 0.5, "big", "small")]
    frame.to_parquet(tmp_path / "mine.parquet")
    return tmp_path / "mine.parquet"


def test_any_parquet_file_is_a_case_by_name_or_path(table):
    case = cases.load("mine", table.parent)
    assert (case.X.shape, case.X_test.shape, case.X.dtype, case.classify) == ((160, 3), (40, 3), np.float32, True)
    assert not np.isnan(case.X).any()
    assert set(case.X[:, 1]) == {-1, 0, 1}
    np.testing.assert_array_equal(case.y, case.X[:, 0] <= 0.5)
    with cases.on_disk(cases.load(str(table))) as path:
        np.testing.assert_equal(cases.read(path), case)


@pytest.fixture
def dated(tmp_path):
    """A CSV file whose label, 3 or 7, changes at one time. No time comes twice, so as categories they say nothing."""
    times = pd.date_range("2024-01-01", periods=300, freq="7h")
    frame = pd.DataFrame({"time": times, "day": times.date, "a, [b]": ["x", "y", None] * 100, "gap": [1, None] * 150})
    frame.assign(late=np.where(frame.index < 220, 3, 7)).to_csv(tmp_path / "dated.csv", index=False)
    return str(tmp_path / "dated.csv")


@pytest.fixture
def in_this_process(monkeypatch):
    for module in (race, tables):
        monkeypatch.setattr(module, "in_fresh_process", lambda function, *args, **options: function(*args, **options))


def test_dates_stay_dates_for_us_and_become_numbers_for_the_peers(dated):
    case = cases.load_frames(dated, target="late")
    assert (case.X["time"].dtype.kind, case.classify, set(case.y)) == ("M", True, {0, 1})
    plain = case.for_peers()
    np.testing.assert_array_equal(plain.X_test["time"] >= 220 * 7 * 3600, case.y_test)
    assert plain.X["day"].dtype == float and plain.X["a, [b]"].dtype == plain.X_test["a, [b]"].dtype == "category"
    assert set(cases.load_frames(dated, target="late", task="regression").y) == {3.0, 7.0}
    assert cases.load_table(dated, target="time", task="classification")[1].max() == 299


@pytest.mark.parametrize("command", [race, tables])
def test_a_table_that_does_not_suit_is_refused(command, dated, tmp_path, capsys):
    (tmp_path / "text.parquet").write_text("a,b")
    for options, message in [
        ([dated], "no column named 'target', but ['time', "),
        ([dated, "--target", "a, [b]", "--task", "regression"], "regression needs numbers"),
        ([dated, "--max-features", "1.5"], "a share of at most 1.0"),
        ([str(tmp_path / "text.parquet")], "cannot read"),
    ]:
        with pytest.raises(SystemExit):
            command.main(["--libraries", "fastforest", "--cases", *options])
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("settings", [[], ["--max-depth", "3", "--min-samples-leaf", "2", "--max-features", "1.0"]])
@pytest.mark.parametrize("name", race.RACERS)
def test_each_library_finds_the_time_in_a_users_file(name, settings, dated, tmp_path, in_this_process):
    if not race.RACERS[name].version():
        pytest.skip(f"{name} is not installed")
    options = ["--target", "late", "--trees", "9", "--threads", "1", "--repeats", "2", "--budget", "0.1", *settings]
    assert race.main(["--cases", dated, "--libraries", name, "--output", str(tmp_path / "race.json"), *options]) == 0
    case = json.loads((tmp_path / "race.json").read_text())["cases"][dated]
    assert case["share_metric"] == "AUC"
    assert min(case["results"][name][key] for key in ("score", "share_score")) > 0.9


@pytest.mark.parametrize("name", race.RACERS)
def test_shares_follow_the_classes_when_one_is_not_among_the_training_rows(name):
    if not race.RACERS[name].version():
        pytest.skip(f"{name} is not installed")
    y = np.repeat([0, 2, 10], [20, 60, 40])
    with cases.on_disk(Case(y[:, None].astype(np.float32), y, y[::9, None].astype(np.float32), y[::9])) as path:
        result = race.race_library(name, path, Limits(1, 0.01), None, trees=3, threads=1)
    assert result["score"] == 1 and result["share_score"] < 0.3


def test_a_peer_that_would_take_too_long_is_skipped_with_its_estimate(table, monkeypatch, capsys):
    monkeypatch.setattr(libraries.LightGBM, "version", lambda: "4")
    monkeypatch.setattr(race, "in_fresh_process", lambda *args, trees, threads: {"fit": {"seconds": 2.0 * trees}})
    assert race.main(["--cases", str(table), "--libraries", "LightGBM"]) == 0
    assert "Skipping LightGBM: by its first trees, a fit takes about 200 s" in capsys.readouterr().out


def test_cross_validation_reads_dates_too(dated, capsys, in_this_process):
    options = ["--target", "late", "--trees", "9", "--seeds", "1", "--libraries", "fastforest", "scikit-learn"]
    tables.main(["--cases", dated, *options])
    _, metric, *cells = capsys.readouterr().out.splitlines()[0].split(", ")
    assert metric == "AUC" and min(float(cell.split()[0]) for cell in cells[:2]) > 0.95


def test_what_is_absent_is_skipped_aloud(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(libraries.YDF, "module", "no_such_module")
    monkeypatch.setattr(ranger.shutil, "which", lambda program: None)
    assert cases.available(["million", "small"], tmp_path) == ["million"]
    assert libraries.installed(["scikit-learn", "YDF", "ranger"], race.RACERS) == ["scikit-learn"]
    printed = capsys.readouterr().out
    assert "Skipping adult" in printed and "Skipping YDF" in printed and "r-cran-ranger" in printed


@pytest.mark.parametrize("budget, seconds, runs", [(100, 3, 4), (10, 4, 2), (1, 5, 1)])
def test_repeats_stop_at_the_count_or_the_budget(monkeypatch, budget, seconds, runs):
    clock, durations = [0], iter([5, 3, 3, 1])
    monkeypatch.setattr(measure, "perf_counter", lambda: sum(clock))
    measured = measure.repeat(lambda: clock.append(next(durations)), Limits(4, budget))
    assert measured == {"seconds": seconds, "runs": runs}


def test_a_run_that_compiled_is_made_again():
    double, calls = njit(lambda x: 2 * x), []
    measure.run_once(lambda: calls.append(double(1)))
    assert calls == [2, 2]
    measure.run_once(lambda: calls.append(double(2)))
    assert calls == [2, 2, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_sees_a_spike_but_not_an_earlier_one():
    assert measure.run_once(lambda: np.ones(100_000_000, np.uint8).size).peak_bytes > 80e6
    assert measure.run_once(lambda: None).peak_bytes < 20e6


@pytest.mark.skipif(not CAN_SAMPLE, reason="this Python does not show which thread holds the GIL")
def test_the_probe_tells_python_from_sleep():
    assert held_share(lambda: sum(range(10_000_000))) > held_share(lambda: time.sleep(0.2))


def test_ratios_use_the_fastest_peer_of_each_case():
    fits = {"a": {"fastforest": 1, "scikit-learn": 20, "YDF": 8}, "b": {"fastforest": 2, "oneDAL": 4, "YDF": 9}}
    fits["without us"] = {"YDF": 1}
    results = {
        case: {"results": {name: {"fit": {"seconds": seconds}} for name, seconds in row.items()}}
        for case, row in fits.items()
    }
    assert race.speedups(results, "fit", ["scikit-learn"]) == {"a": 20}
    assert report.mean_and_worst(race.speedups(results, "fit", race.PEERS)) == ("4.00x", "2.00x (b)")


def test_amdahl():
    assert variants.serial_share(1 / (0.1 + 0.9 / 4), 4) == pytest.approx(0.1)


def test_generated_data_is_float32_at_the_stated_density():
    X, y = scaling.sparse_rows(200, seed=0)
    assert X.nnz / (200 * 100_000) == pytest.approx(0.0005, rel=0.01)
    assert set(y) == {0, 1}
    assert {X.dtype, scaling.wide_rows(5, 0)[0].dtype, scaling.many_class_rows(50, 0)[0].dtype} == {np.dtype("float32")}


def test_a_race_from_a_file_to_the_chart(table, tmp_path, capsys):
    output = tmp_path / "race.json"
    options = ["--trees", "5", "--repeats", "2", "--budget", "1", "--libraries", "fastforest", "scikit-learn"]
    assert race.main(["--cases", str(table), "--output", str(output), *options]) == 0
    assert "geometric mean" in capsys.readouterr().out
    results = json.loads(output.read_text())["cases"][str(table)]["results"]
    assert list(results) == ["fastforest", "scikit-learn"]
    for result in results.values():
        assert result["score"] > 0.8
        assert result["model_bytes"] > 500
    chart.main([str(output)])
    assert output.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_serving_prints_each_comparison(table, capsys):
    options = ["--trees", "3", "--repeats", "1", "--turn", "0.001", "--peers", "scikit-learn", "ONNX Runtime"]
    serving.main(["--cases", str(table), *options])
    output = capsys.readouterr().out
    assert output.count("geometric mean") == 5
    assert "over ONNX Runtime" in output
    assert serving.ratios_of({"fastforest": 2, "scikit-learn": 30, "YDF": 10}) == {"over the faster peer": 5}
