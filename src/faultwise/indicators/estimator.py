"""The scikit-learn classifier."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from faultwise.arrays import Floats
from faultwise.drawing import Svg, if_drawable
from faultwise.errors import FaultwiseError, LogWarning
from faultwise.indicators.trees.fitted import Explanation, Score
from faultwise.indicators.trees.inputs import (
    Labelled,
    TreeInput,
    column_names,
    is_blank,
    is_table,
    joined,
    joined_labels,
    label_copies,
    labels_as_text,
)
from faultwise.indicators.trees.learner import Settings, learn_tree
from faultwise.indicators.trees.picture import draw_tree
from faultwise.indicators.trees.tree import UNKNOWN, Verdicts
from faultwise.logs import Layout, Log, LogOptions, like, read_log, read_log_as
from faultwise.logs.formats.frames import as_list, is_pandas
from faultwise.progress import Progress, silent


class IndicatorTree(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A decision tree whose questions are readable relations that hold while a plant is healthy.

    `normal` is the healthy label; by default one such as "normal", "ok" or 0, or else the
    commonest. `method` is "auto", or "dt4x" or "dt4x+" as published, which call a value zero below
    `epsilon`. "auto" aims to give a fault to no more than the share `false_alarms` of healthy rows.
    `dynamic` says whether rows follow each other in time, so that indicators may read the past; by
    default the training rows decide. `population` and `generations` size each genetic search.
    """

    def __init__(
        self,
        normal: Any = None,
        *,
        method: str = "auto",
        false_alarms: float = 0.01,
        dynamic: bool | None = None,
        epsilon: float = 0.01,
        population: int | None = None,
        generations: int | None = None,
        max_depth: int = 30,
        random_state: Any = 0,
    ) -> None:
        self.normal = normal
        self.method = method
        self.false_alarms = false_alarms
        self.dynamic = dynamic
        self.epsilon = epsilon
        self.population = population
        self.generations = generations
        self.max_depth = max_depth
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, runs: Any = None, *, progress: Progress = silent
    ) -> "IndicatorTree":
        """Learn from an array, a table or a list of runs.

        `y` holds a label for each row, or names the table's column of labels. `runs` gives each
        row's run, where `X` does not.
        """
        settings = Settings(
            method=self.method,
            false_alarms=self.false_alarms,
            dynamic=self.dynamic,
            epsilon=self.epsilon,
            population=self.population,
            generations=self.generations,
            max_depth=self.max_depth,
            seed=_seed(self.random_state),
        )
        data = self._read_labelled(X, joined_labels(y), runs)
        self._fitted = fitted = learn_tree(data, settings, progress)
        self.classes_, self.normal_ = data.classes, data.classes[data.nominal]
        self.tree_, self.dynamic_ = fitted.tree.root, fitted.dynamic
        self.indicators_, self.held_out_ = fitted.indicators, fitted.held_out
        self.groups_ = [tuple(self.classes_[group].tolist()) for group in fitted.groups]
        return self

    def predict(self, X: Any, runs: Any = None) -> Any:
        """One label for each row, from that row and earlier ones of its run.

        A row with none of the readings that the tree asks about is "unknown", or -1 among numbers.
        """
        verdicts = self._verdicts(X, runs)
        return self._labels(verdicts)[verdicts.labels[verdicts.places]]

    def predict_proba(self, X: Any, runs: Any = None) -> Floats:
        """Each class's probability, if classes are as common as they were in training."""
        verdicts = self._verdicts(X, runs)
        return verdicts.probabilities[verdicts.places]

    def predict_groups(self, X: Any, runs: Any = None) -> list[tuple[Any, ...]]:
        """For each row its prediction, then the labels that its path cannot tell from that."""
        verdicts = self._verdicts(X, runs)
        labels = self._labels(verdicts)
        groups = [tuple(labels[group].tolist()) for group in self._fitted.groups_of(verdicts)]
        return [groups[place] for place in verdicts.places.tolist()]

    def evaluate(self, X: Any, y: Any = None, runs: Any = None) -> Score:
        """Accuracy by fault and by group, and false alarms. `y` defaults to the label column."""
        check_is_fitted(self)
        if y is None or isinstance(y, str):
            X, y = self._with_labels(X, y)
        truth, verdicts = column_or_1d(joined_labels(y)), self._verdicts(X, runs)
        return Score.of(truth, verdicts.labels[verdicts.places], self._fitted)

    def residuals(self, X: Any, runs: Any = None) -> Any:
        """A table with each indicator's value on each row."""
        rows = self._read(X, runs)
        values = {named.name: named.expression.evaluate(rows.series) for named in self.indicators_}
        return like(X, {name: rows.as_given(column) for name, column in values.items()})

    def explain(self, X: Any, row: int = -1, runs: Any = None) -> Explanation:
        """The questions and answers behind the prediction for the row at that position."""
        rows = self._read(X, runs)
        if row not in range(-len(rows.order), len(rows.order)):
            raise FaultwiseError(f"there is no row {row}; choose from 0 to {len(rows.order) - 1}")
        return self._fitted.explain(
            rows.series, int(rows.as_given(np.arange(len(rows.order)))[int(row)])
        )

    def signatures(self) -> Any:
        """The signature matrix: the share of each fault's rows on which each indicator fires."""
        check_is_fitted(self)
        titles = (named.name for named in self.indicators_)
        shares = dict(zip(titles, self._fitted.signatures.T, strict=True))
        return like(self._frame_kind, {"fault": self.classes_.tolist(), **shares})

    def export_text(self) -> str:
        """The tree as text."""
        check_is_fitted(self)
        return self._fitted.text()

    def draw(self) -> Svg:
        """A picture of the tree, which a notebook shows and `save` writes."""
        check_is_fitted(self)
        return draw_tree(self._fitted)

    def _repr_svg_(self) -> str | None:
        return if_drawable(self.draw) if hasattr(self, "tree_") else None

    def _repr_html_inner(self) -> str:
        """Notebooks prefer HTML to SVG, so scikit-learn's own box would hide the tree."""
        return self._repr_svg_() or super()._repr_html_inner()

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**kwargs)
        return bundle | {"text/html": self._repr_html_inner()} if "text/html" in bundle else bundle

    def summary(self) -> str:
        """The indicators, their signatures, the tree and the groups, as text."""
        check_is_fitted(self)
        return self._fitted.summary()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        # A fixed threshold suits only data with exact relations.
        tags.classifier_tags.poor_score = self.method != "auto"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        """A fit that was refused half way has set some attributes too."""
        return hasattr(self, "tree_")

    def _read_labelled(self, X: Any, y: Any, runs: Any) -> Labelled:
        self._layout: Layout | None = None
        self.left_out_: dict[str, str] = {}
        self._frame_kind = [part.iloc[:0, :0] for part in as_list(X) if is_pandas(part)][:1]
        if not is_table(X):
            X, runs = joined(X, runs)
            if isinstance(y, str):
                raise FaultwiseError(
                    f"an array has no column {y!r}; give y as a label for each row"
                )
            X, y = validate_data(self, X, y, dtype=np.float64, ensure_all_finite="allow-nan")
            rows = TreeInput.of_array(X, runs)
            columns = tuple(f"x{index}" for index in range(X.shape[1]))
            return Labelled.of_labels(rows, columns, _checked(y), self.normal)

        if y is None or isinstance(y, str):
            log = self._read_table(X, LogOptions(label=y, normal=self.normal))
            return Labelled.of_log(log, TreeInput.of_log(log, runs))
        y = _checked(column_or_1d(y, warn=True))
        log = self._read_table(X, LogOptions(ignore=(copies := label_copies(X, y))))
        self.left_out_ |= dict.fromkeys(copies, "the labels")
        rows = TreeInput.of_log(log, runs)
        return Labelled.of_labels(rows, column_names(log.layout), y, self.normal)

    def _read_table(self, X: Any, options: LogOptions) -> Log:
        log = X if isinstance(X, Log) else read_log(X, options)
        self._layout = log.layout
        self.feature_names_in_ = np.array(log.layout.names, object)
        self.n_features_in_ = len(log.layout.names)
        self.left_out_ = {entry.column: entry.reason for entry in log.left_out}
        self._headings = [
            name for name in map(str, getattr(X, "columns", ())) if name != log.layout.label
        ]
        return log

    def _with_labels(self, X: Any, column: str | None) -> tuple[Any, Any]:
        """The table, read once where that serves the prediction too, and its column of labels."""
        if isinstance(X, Log):
            return X, labels_as_text(X)
        if not (self._layout and is_table(X)):
            raise FaultwiseError("there are no labels to score on; give them as y")
        names, normal = self._layout.label_names, (str(self.normal_),)
        names = names if names[:1] == normal else normal
        log = read_log_as(replace(self._layout, label_names=names), X, LogOptions(label=column))
        return log if log.layout == self._layout else X, labels_as_text(log)

    def _read(self, X: Any, runs: Any) -> TreeInput:
        check_is_fitted(self)
        if not is_table(X):
            X, runs = joined(X, runs)
        if self._layout is None:
            X = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
            return TreeInput.of_array(X, runs)
        if not is_table(X):
            values = np.asarray(X)
            # An array may have the columns of the frame that was fitted, left-out ones and all.
            as_fitted = values.shape[1:] == (len(self._headings),)
            names = self._headings if as_fitted else self._layout.names
            if values.shape[1:] != (len(names),):
                raise FaultwiseError(
                    f"X has shape {values.shape}, but the tree reads {self.n_features_in_} "
                    "signals; give a table with their names"
                )
            X = like("", dict(zip(names, values.T, strict=True)))
        log = X if isinstance(X, Log) and X.layout == self._layout else read_log_as(self._layout, X)
        self._fitted.require(log.absent)
        if log.unreadable and log is not X:
            warnings.warn(log.warnings[-1], LogWarning, stacklevel=4)
        return TreeInput.of_log(log, runs)

    def _verdicts(self, X: Any, runs: Any) -> Verdicts:
        rows = self._read(X, runs)
        verdicts = self._fitted.verdicts(rows.series)
        return verdicts._replace(places=rows.as_given(verdicts.places))

    def _labels(self, verdicts: Verdicts) -> Any:
        """The classes and, if any row needs it, a last one for unknown rows."""
        if (verdicts.labels != UNKNOWN).all():
            return self.classes_
        if self.classes_.dtype.kind in "OUS":
            return np.append(self.classes_, "unknown")
        return np.append(self.classes_, min(int(self.classes_.min()), 0) - 1)


def _seed(random_state: Any) -> int:
    """A whole number stands for itself, as `--seed` does."""
    drawn = int(check_random_state(random_state).randint(2**31 - 1))
    return int(random_state) if isinstance(random_state, int | np.integer) else drawn


def _checked(y: Any) -> Any:
    if y.dtype == object and any(map(is_blank, set(y.tolist()))):
        raise FaultwiseError("y has blank labels; drop those rows, or give y as a column's name")
    check_classification_targets(y)
    return y
