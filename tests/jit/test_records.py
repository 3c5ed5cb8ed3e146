"""Records: fields that Python and kernels share, virtual methods and variants."""

import numpy as np
import pytest

from fastforest.jit.decorators import kernel
from fastforest.jit.records import Floats, Record, virtual


class Step(Record):
    ON_DEMAND = ("undo",)
    size: int
    total: float
    history: Floats

    @virtual
    def take(self, place: int) -> None:
        self.total += self.size
        self.history[place] = self.total

    @virtual
    def undo(self) -> None:
        self.total = 0.0


class Backwards(Step):
    def take(self, place):
        self.history[place] = self.total = self.total - self.size


Step.add_variant("Seven", size=7)


class Walk(Record):
    steps: tuple[Step, ...]


@kernel
def take_all(walk, n_steps, undoes):
    for number in range(n_steps):
        walk.steps[number].take(number)
        if undoes:
            walk.steps[number].undo()


def test_one_kernel_calls_each_record_by_its_own_class():
    history = np.zeros(3)
    steps = tuple(kind(size=2, total=0.5, history=history) for kind in (Step, Backwards, Step.Seven))
    take_all(Walk(steps=steps), 3, False)
    assert history.tolist() == [step.total for step in steps] == [2.5, -1.5, 7.5]


def test_a_method_that_waits_for_its_link_raises_until_it_has_it():
    step = Step(size=1, history=np.zeros(1))
    with pytest.raises(RuntimeError, match="Step.undo has not been linked"):
        take_all(Walk(steps=(step,)), 1, True)
    step.link("undo")
    take_all(Walk(steps=(step,)), 1, True)
    assert step.total == 0 and step.history[0] == 2


@pytest.mark.parametrize("array", [np.zeros(4, np.float32), np.zeros(4)[::2]], ids=["dtype", "stride"])
def test_an_array_that_a_kernel_would_misread_is_refused(array):
    with pytest.raises(TypeError, match="history needs a contiguous array of float64"):
        Step(history=array)
