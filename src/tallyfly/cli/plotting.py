"""Draws a model's curves, or its mental images. Needs the `plot` extra."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tallyfly.base import files
from tallyfly.base.text import printable
from tallyfly.errors import InvalidValueError, how_to_install, require, require_at_most
from tallyfly.model.classifier import Classifier
from tallyfly.model.explaining import Curve
from tallyfly.rows.column import date_text, feature_names, in_feature_order

MAX_CLASSES = 256
_MOST_NAMED_FEATURES = 120
_MOST_CURVES = 48


@contextmanager
def _figure(model: Classifier, path: files.Path) -> Iterator[Any]:
    """Saved once it is drawn."""
    require_at_most(model.plan.n_classes, MAX_CLASSES, "the number of classes to draw")
    form = os.path.splitext(path)[1].lower().removeprefix(".")
    require(form in ("png", "svg", "pdf"), f"{os.fspath(path)} must end in .png, .svg or .pdf")
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise InvalidValueError(f"drawing needs Matplotlib; {how_to_install('plot')}") from None
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(layout="constrained")
        yield figure
        with files.replacing(path) as draft:
            figure.savefig(draft, format=form, dpi=120)


def _short(name: object) -> str:
    return printable(str(name))[:40]


def save_mental_images(model: Any, path: files.Path) -> None:
    """A picture for each class if the plan has an `image_shape`, and otherwise a map of features by classes."""
    require(isinstance(model, Classifier), "only a WiSARD model has mental images")
    with _figure(model, path) as figure:
        images = model.mental_images()
        titles = [_short(label) for label in model.classes]
        if images.ndim > 2:
            _draw_pictures(figure, images, titles)
        else:
            _draw_map(figure, images, titles, feature_names(in_feature_order(model.plan.columns or ())))


def _draw_pictures(figure: Any, images: np.ndarray, titles: list[str]) -> None:
    across = min(len(images), max(5, round(len(images) ** 0.5)))
    down = -(-len(images) // across)
    figure.set_size_inches(1.6 * across, 1.8 * down)
    for place, (image, title) in enumerate(zip(images, titles, strict=True), 1):
        axes = figure.add_subplot(down, across, place, title=title, xticks=[], yticks=[])
        axes.imshow(image.mean(axis=2) if image.ndim == 3 and image.shape[2] != 3 else image, "gray_r", vmin=0, vmax=1)


def _draw_map(figure: Any, images: np.ndarray, titles: list[str], names: list[str]) -> None:
    figure.set_size_inches(5 + 0.35 * len(titles), 2 + 0.22 * min(images.shape[1], _MOST_NAMED_FEATURES))
    axes = figure.add_subplot(title="What each class has learned")
    drawn = axes.imshow(images.T, "viridis", aspect="auto", vmin=0, vmax=1, interpolation="nearest")
    axes.set_xticks(range(len(titles)), titles, rotation=45, ha="right")
    if 0 < len(names) <= _MOST_NAMED_FEATURES:
        axes.set_yticks(range(len(names)), [_short(name) for name in names])
    figure.colorbar(drawn, label="low or absent (0) to high or present (1)")


def save_curves(model: Any, path: files.Path) -> None:
    """A panel for each column, on one scale, with the column that matters most first."""
    require(isinstance(model, Classifier), "only a classifier's model has curves")
    with _figure(model, path) as figure:
        curves = model.curves()
        shown = [curves[i] for i in np.argsort(-model.importances(), kind="stable")[:_MOST_CURVES]]
        has_two = model.plan.n_classes == 2
        drawn_classes = [1] if has_two else list(range(model.plan.n_classes))
        across = min(len(shown), 4)
        down = -(-len(shown) // across)
        figure.set_size_inches(1.5 + 3 * across, 0.6 + 2.6 * down)
        axes = None
        for place, curve in enumerate(shown, 1):
            axes = figure.add_subplot(down, across, place, title=_short(curve.column.name), sharey=axes)
            lines = _draw_curve(axes, curve, drawn_classes)
        if has_two:
            figure.supylabel(f"effect on the log-odds of {_short(model.classes[1])}")
        else:
            figure.supylabel("effect on each class's score")
            figure.legend(lines, [_short(label) for label in model.classes], loc="outside right upper")


def _draw_curve(axes: Any, curve: Curve, classes: list[int]) -> list[Any]:
    """Returns a line for each class."""
    axes.axhline(0, color="0.8", linewidth=1)
    effects = curve.effects[:, classes]
    places, numbers = curve.points()
    if not curve.is_line:
        axes.set_xticks(range(len(places)), [_short(name)[:20] for name in places], rotation=45, ha="right")
        axes.set_xlim(-0.5, len(places) - 0.5)
        return axes.plot(effects[numbers], marker="o", linestyle="")
    lines = axes.plot(places, effects[numbers], marker=".")
    if curve.column.kind == "date":
        ends = [places[0], places[-1]]
        axes.set_xticks(ends, [date_text(round(place)) for place in ends])
    if curve.has_missing:
        axes.set_xlabel("dotted: missing")
        for line, effect in zip(lines, effects[-1], strict=True):
            axes.axhline(effect, color=line.get_color(), linestyle=":")
    return lines
