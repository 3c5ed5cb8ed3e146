import pytest

from benchmarks import workloads
from benchmarks.versus import TIMINGS, speed_ups_of
from benchmarks.workloads import Result


def test_a_speed_up_is_the_median_of_the_turns():
    ours, theirs = ([dict.fromkeys(TIMINGS, time) for time in times] for times in ([1, 2, 10], [3, 4, 10]))
    assert speed_ups_of(ours, theirs) == pytest.approx([2, 2, 2])


def test_the_summary_compares_with_the_peer_only_where_it_ran(capsys):
    results = {
        "small": Result(True, 1.0, [0.9, 0.9, 0.9], [[4, 1, 1], [3, 5, 1]]),
        "large": Result(False, 1.0, [0.9, 0.9], [[1, 1, 1]]),
    }
    workloads.print_cases("full", results)
    workloads.print_summary({"full": results}, "title")
    name, fit, _, _, peer_fit, peer_predict, classifiers = (
        cell.strip() for cell in capsys.readouterr().out.splitlines()[-1].strip("|").split("|")
    )
    assert (name, fit, classifiers) == ("full", "2.00x; 1.00x (large)", "4.00x")
    assert (peer_fit, peer_predict) == ("3.00x; 3.00x (small)", "5.00x; 5.00x (small)")
