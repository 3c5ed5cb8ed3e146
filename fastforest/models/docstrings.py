"""The text of every parameter and attribute that several docstrings share, and the decorators that fill it in."""

import inspect
import re
import textwrap
from typing import Any, TypeVar

Documented = TypeVar("Documented")

# By name: the type, and the description.
_ENTRIES = {
    "X": (
        "array, frame or sparse matrix of shape (rows, features)",
        "A frame may hold numbers, text, categories, dates and missing values. Its columns must match the fit's.",
    ),
    "y": ("array-like of shape (rows,) or (rows, outputs)", "The labels or the numbers to predict."),
    "sample_weight": ("array-like of shape (rows,), optional", "The weight of each row. It cannot be negative."),
    "check_input": ("bool, default=True", "It is accepted for scikit-learn's sake. Input is always checked."),
    "n_estimators": ("int", "The number of trees."),
    "criterion": (
        "str",
        'The impurity that a split lowers. For classes: "gini", "entropy" (or "log_loss"), "gain_ratio" or '
        '"misclassification". For numbers: "squared_error", "absolute_error" or "poisson".',
    ),
    "splitter": ('{"best", "random"}', "Whether a column offers its best cut, or one that is drawn between its ends."),
    "max_depth": ("int or None", "The most splits on a path."),
    "min_samples_split": (
        "int or float",
        "The fewest rows in a node that is split. A float is a fraction of all rows.",
    ),
    "min_samples_leaf": ("int or float", "The fewest rows in a leaf. A float is a fraction of all rows."),
    "min_weight_fraction_leaf": ("float", "The least fraction of the tree's weight in a leaf."),
    "max_features": (
        'int, float, {"sqrt", "log2"} or None',
        "How many of the columns that vary in a node are drawn there: a count, a fraction, a function of the "
        "number of columns, or None for all.",
    ),
    "max_leaf_nodes": ("int or None", "If given, the tree grows best split first, up to this many leaves."),
    "min_impurity_decrease": ("float", "The least decrease of impurity, times the node's fraction of the weight."),
    "bootstrap": (
        "bool",
        "Whether each tree draws a sample of the rows. Weights are then the chances of being drawn, unless `replace` "
        "or `stratify` is changed: then rows are drawn evenly, and keep their weights.",
    ),
    "replace": (
        "bool",
        "Whether a sample may draw a row again. If not, it holds 0.632 of the rows by default.",
    ),
    "stratify": (
        '{"proportional", "balanced"} or None',
        "For classifiers: whether every sample keeps each class's fraction of the rows, or draws from every class as "
        "many as it would from the rarest.",
    ),
    "feature_weights": (
        "array-like of shape (features,), dict or None",
        "Each column's relative chance of being among the `max_features` that a node draws; 0 is never. A dict goes by "
        "name or position, and the columns that it leaves out have 1.",
    ),
    "oob_score": (
        "bool, str or callable",
        "Whether to score each row by the trees that did not draw it: by accuracy or R², by the scikit-learn scorer "
        'of this name, such as "roc_auc", or by a function of `(y_true, y_pred)`, which gets classes as positions in '
        "`classes_`, or probabilities if it is a metric of those. Rows count by `sample_weight`. "
        "It needs `bootstrap=True`.",
    ),
    "n_jobs": ("int or None", "The threads for fitting and predicting; -1 for all cores. No result depends on it."),
    "random_state": ("int, RandomState or None", "The seed of every random choice, ties between columns included."),
    "verbose": ("int", "1 shows a progress bar."),
    "warm_start": ("bool", "Whether `fit` keeps the trees that the forest has, and adds more up to `n_estimators`."),
    "max_samples": (
        "int, float or None",
        "The draws in a sample: a count, a multiple of the number of rows, or None for the number of rows. With "
        "`replace` or `stratify` changed, a float is a multiple of the rows that can be drawn.",
    ),
    "class_weight": (
        "dict, list of dicts, str or None",
        'Factors for `sample_weight`: a dict from class to weight, one dict for each output, or "balanced". Forests '
        'also take "balanced_subsample", which balances the classes in each tree\'s own sample.',
    ),
    "ccp_alpha": ("float", "The price of a leaf in cost-complexity pruning; 0 for no pruning."),
    "monotonic_cst": (
        "array-like of shape (features,), dict or None",
        "1 or -1 for a column with which the prediction, or the probability of the second of two classes, may only "
        "rise or fall. 0 leaves a column free, as does a dict by name or position that lacks it.",
    ),
    "categorical_features": (
        "list of names, indices or booleans, or None",
        "The columns that hold levels, though they look like numbers, dates or ids. Other text needs no mention.",
    ),
    "reuse_features": ("bool", "If False, a column is tested at most once on a path."),
    "oblique": (
        "bool",
        "Whether a split may test a weighted sum of numeric columns. The weights are fitted to the node's rows. A "
        "single tree chooses the columns, and a forest draws them.",
    ),
    "voting": (
        '{"hard", "soft"}',
        "Whether `predict` takes the majority of the trees' votes, or as in scikit-learn the highest mean probability.",
    ),
    "calibrate": (
        "bool",
        "Whether to fit a smooth map from the trees' probabilities to real frequencies, on the out-of-bag rows. "
        "`predict_proba` applies it, and `predict` takes the likeliest class. It needs `bootstrap=True`.",
    ),
    "keep_targets": ("bool", "Whether the leaves remember the targets of their rows, for `predict_quantiles`."),
    "min_gain": ("float", "A split must gain this many bits."),
    "confidence": (
        "float or None",
        "The confidence of error-based pruning, up to 0.5. Less prunes more; None not at all.",
    ),
    "subtree_raising": ("bool", "Whether that pruning may put a node's heaviest branch in the node's place."),
    "cut_penalty": (
        "bool",
        "Whether a numeric column's gain pays for the choice among its cuts. False also drops the small rules that go "
        "with this in release 8, such as the one against lopsided cuts.",
    ),
    "tree_": ("Tree", "The fitted tree. It can be replaced by another for the same columns and classes."),
    "max_features_": ("int", "`max_features` as a count."),
    "estimators_": ("list of tree estimators", "The fitted trees. The list and its members can be edited or replaced."),
    "estimator_": ("tree estimator", "An unfitted tree with the parameters of the forest's trees."),
    "estimators_samples_": ("list of ndarray", "The rows that each tree drew."),
    "classes_": ("ndarray, or a list with one for each output", "The sorted labels."),
    "n_classes_": ("int, or an array with one for each output", "The number of classes."),
    "oob_score_": ("float", "The out-of-bag score, with `oob_score`. It holds only while the trees stay as fitted."),
    "oob_grouping_": (
        "dict",
        'What the out-of-bag figures left out together: "copied_rows" counts the copies that were found, "date_column" '
        'names the column that was cut into blocks of time, and "n_groups" counts the groups, found or given. '
        '"further_trees" says whether the figures come from trees that were grown for them alone.',
    ),
    "calibration_": (
        "dict of ndarray",
        "What the out-of-bag rows taught `calibrate=True` or `predict_interval`. It holds as long as `oob_score_`.",
    ),
    "oob_decision_function_": (
        "ndarray of shape (rows, classes)",
        "Out-of-bag probabilities; NaN for a row that was in every sample.",
    ),
    "oob_prediction_": ("ndarray of shape (rows,)", "Out-of-bag predictions; NaN for a row that was in every sample."),
    "feature_importances_": ("ndarray of shape (features,)", "Each column's fraction of the decrease of impurity."),
    "n_features_in_": ("int", "The number of columns."),
    "feature_names_in_": ("ndarray of str", "The names of the columns, if X had any."),
    "n_outputs_": ("int", "The number of outputs."),
    "schema_": ("Schema", "The kinds and levels of the columns. `schema_.levels(j)` lists the levels of column j."),
}
_COMMON_ATTRIBUTES = ("feature_importances_", "n_features_in_", "feature_names_in_", "n_outputs_", "schema_")


def with_shared_docs(function: Documented) -> Documented:
    """Replace each line of the docstring that reads `{name}` with the shared entry for that name."""
    if function.__doc__:  # It is None under `python -OO`.
        text = inspect.cleandoc(function.__doc__)
        function.__doc__ = re.sub(r"(?m)^\{(\w+)\}$", lambda match: _entry(match[1], *_ENTRIES[match[1]]), text)
    return function


def public_estimator(cls: Documented) -> Documented:
    """Give an estimator the public path that its pickles name, and fill `{parameters}` and `{attributes}` in."""
    kind: Any = cls
    kind.__module__ = "fastforest"
    if kind.__doc__:
        entries, parameters = _ENTRIES | kind._own_docs, []
        for name, parameter in inspect.signature(kind).parameters.items():
            default = repr(parameter.default).replace("'", '"')
            parameters.append(_entry(name, f"{entries[name][0]}, default={default}", entries[name][1]))
        attributes = [_entry(name, *entries[name]) for name in (*kind._documented_attributes, *_COMMON_ATTRIBUTES)]
        text = inspect.cleandoc(kind.__doc__).replace("{parameters}", "\n".join(parameters))
        kind.__doc__ = text.replace("{attributes}", "\n".join(attributes))
    return cls


def _entry(name: str, kind: str, description: str) -> str:
    return f"{name} : {kind}\n" + textwrap.fill(description, 100, initial_indent="    ", subsequent_indent="    ")
