"""Draws a WiSARD model's mental images. Needs the `plot` extra."""

import os
from typing import Any

import numpy as np

from tallyfly.base import files
from tallyfly.base.text import printable
from tallyfly.errors import InvalidValueError, require, require_at_most
from tallyfly.model.classifier import Classifier
from tallyfly.rows.column import feature_names, in_feature_order

MAX_CLASSES = 256
_MOST_NAMED_FEATURES = 120


def save_mental_images(model: Any, path: files.Path) -> None:
    """A picture for each class if the plan has an `image_shape`, and otherwise a map of features by classes."""
    require(isinstance(model, Classifier), "only a WiSARD model has mental images")
    require_at_most(model.plan.n_classes, MAX_CLASSES, "the number of classes to draw")
    form = os.path.splitext(path)[1].lower().removeprefix(".")
    require(form in ("png", "svg", "pdf"), f"{os.fspath(path)} must end in .png, .svg or .pdf")
    try:
        import matplotlib
        from matplotlib.figure import Figure
    except ImportError:
        raise InvalidValueError("drawing needs Matplotlib: pip install 'tallyfly[plot]'") from None
    images = model.mental_images()
    titles = [printable(str(label))[:40] for label in model.classes]
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(layout="constrained")
        if images.ndim > 2:
            _draw_pictures(figure, images, titles)
        else:
            _draw_map(figure, images, titles, feature_names(in_feature_order(model.plan.columns or ())))
        with files.replacing(path) as draft:
            figure.savefig(draft, format=form, dpi=120)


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
        axes.set_yticks(range(len(names)), [printable(name)[:40] for name in names])
    figure.colorbar(drawn, label="low or absent (0) to high or present (1)")
