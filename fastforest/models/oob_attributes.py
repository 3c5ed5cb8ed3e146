"""A forest's out-of-bag attributes, which hold only as long as its trees stay the same."""

from typing import Any

_NAMES = ("oob_score_", "oob_decision_function_", "oob_prediction_", "oob_grouping_", "calibration_")


class OutOfBagAttribute:
    """An attribute that holds only while the forest has the trees that were scored, which `_scored_trees` lists."""

    def __init__(self, source: str = "oob_score=True") -> None:
        self.source = source

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, forest: Any, owner: type | None = None) -> Any:
        if forest is None:
            return self
        state = vars(forest)
        if self.name not in state or is_stale(state):
            raise AttributeError(
                f"This {type(forest).__name__} has no attribute {self.name!r}. It comes from a fit with "
                f"{self.source}, and holds only until the trees change. oob_curve(forest, X, y) scores the trees as "
                "they are now."
            )
        return state[self.name]

    def __set__(self, forest: Any, value: Any) -> None:
        state = vars(forest)
        drop_stale_attributes(state)
        state[self.name] = value
        if "estimators_" in state:
            state["_scored_trees"] = trees_in(state)

    def __delete__(self, forest: Any) -> None:
        if self.name not in vars(forest):
            raise AttributeError(self.name)
        del vars(forest)[self.name]


def trees_in(state: dict[str, Any]) -> list[Any]:
    return [getattr(member, "tree_", None) for member in state.get("estimators_", ())]


def is_stale(state: dict[str, Any]) -> bool:
    """Whether a forest with these attributes has other trees than were scored. Their order does not count."""
    return "_scored_trees" in state and sorted(map(id, state["_scored_trees"])) != sorted(map(id, trees_in(state)))


def drop_stale_attributes(state: dict[str, Any]) -> None:
    if is_stale(state):
        for name in (*_NAMES, "_scored_trees"):
            state.pop(name, None)


def note_scored_trees(state: dict[str, Any]) -> dict[str, Any]:
    """Tie any out-of-bag attributes among these to the trees that are there now."""
    return state | {"_scored_trees": trees_in(state)} if state.keys() & _NAMES else state
