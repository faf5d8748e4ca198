"""What the estimators and `PlainModel` both do with the model inside them. It needs no scikit-learn."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import numpy as np

from tallyfly.base import files
from tallyfly.base.docstrings import documented
from tallyfly.base.packages import needing_packages
from tallyfly.errors import require
from tallyfly.model.making import merged_model
from tallyfly.model.model import Model
from tallyfly.plans.plan import Plan
from tallyfly.rows.blocks import Rows
from tallyfly.rows.labels import as_labels, class_numbers
from tallyfly.sharing.contribution import Contribution
from tallyfly.sharing.key import Key
from tallyfly.sharing.ledger import Ledger
from tallyfly.sharing.release import Sender
from tallyfly.sharing.sealing.opening import AnyShare, Sent, SentSource
from tallyfly.tables.frame_people import repeats_in_frame
from tallyfly.tables.inputs import rows_under

if TYPE_CHECKING:
    from tallyfly.tables.repeats import RepeatsByColumn

Wrapped = TypeVar("Wrapped", bound=Model)


class ModelHolder(Generic[Wrapped]):
    _model: Wrapped
    _repeats: "RepeatsByColumn | None" = None  # among the frames that it has learned

    @property
    def model_(self) -> Wrapped:
        """For tallyfly's own use. The model inside."""
        return self._model

    @property
    def plan_(self) -> Plan:
        """The plan under which it counts."""
        self._require_fitted()
        return self._model.plan

    @property
    def contributions_(self) -> tuple[Contribution, ...]:
        """The parties merged into it; empty for a party's own model."""
        self._require_fitted()
        return self._model.contributions

    @property
    def is_private_(self) -> bool:
        """Whether all that it holds came through private shares."""
        self._require_fitted()
        return self._model.is_private

    @documented()
    def novelty(self, X: Any) -> np.ndarray:
        """How new each row is: its cells' mean weight, in the nearest class.

        Returns
        -------
        ndarray
            From 0 (familiar) to 1 (never seen).
        """
        model, rows = self._model_and_rows(X)
        return model.novelty(rows)

    @documented()
    def share(
        self,
        party: str,
        epsilon: float | None,
        delta: float = 0.0,
        version: int = 0,
        *,
        ledger: Ledger | Literal[False] | None = None,
        budget: float | None = None,
        allow_noisy: bool = False,
        allow_outside: str | int | Iterable[str | int] = (),
        trust: Any = None,
        key: Key | files.Path | None = None,
        since: Any = None,
        only_new: bool = False,
        new_people: bool = False,
        protect_rows: bool = False,
    ) -> AnyShare:
        """This party's counts, to send.

        A private release is recorded in the ledger. Asking for the same one again gives the same share, and any other
        needs a `budget`. A merged model cannot share. Under a plan with keyholders, the share is sealed.
        A column whose values are mostly outside the plan's bounds is refused, and nothing is spent.
        With `since` it is an update, which holds only the rows learned after that share.

        Returns
        -------
        Share or SealedShare
            Save it, and send the file.

        Examples
        --------
        >>> import tallyfly as tf
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True)
        >>> plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([4, 2, 1, 0], [8, 5, 7, 3]), classes=[0, 1, 2])
        >>> plan.estimator().fit(X, y).share("north", epsilon=None).parties
        ('north',)
        """
        model = self.model_
        spending = {"ledger": ledger, "budget": budget, "allow_noisy": allow_noisy}
        sender = Sender.checked(
            party, epsilon, delta, version, trust=trust, key=key, allow_outside=allow_outside, **spending
        )
        if not protect_rows:
            require_people_hidden(model.repeated_ids, sender)
        return model.share(sender.following(since, only_new, new_people))

    def to_bytes(self) -> bytes:
        """The model's file, with its plan, for `tallyfly.load`."""
        return self.model_.to_bytes()

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the model, with its plan, for `tallyfly.load`. Unless it is private, only its owner can read it."""
        self.model_.save(path)

    @documented(path="header path", name="header name", X="cost X", y="cost y")
    def export(
        self, path: files.Path, *, name: str = "model", max_bytes: int | None = None, X: Any = None, y: Any = None
    ) -> dict[str, Any]:
        """Writes the model as one header for C99 or C++, which predicts with no library or heap.

        Returns
        -------
        dict
            Its `bytes` once built, and with X the `cost`; see docs/export.md.
        """
        with needing_packages("exporting to C"):
            from tallyfly.exporting.export import export_model

        require(X is not None or y is None, "`y=` is for measuring the cost, and needs `X=`")
        parts = None if X is None else [self._rows_and_truth(X, y)]
        return export_model(self.model_, path, name, max_bytes, parts)

    def _rows_and_truth(self, X: Any, y: Any) -> tuple[Rows, np.ndarray | None]:
        model, rows = self._model_and_rows(X)
        if y is None or not model.plan.classes:
            return rows, None
        return rows, class_numbers(as_labels(model.device.on_host(y), len(rows)), model.plan.classes)

    def _require_fitted(self) -> None:
        """An estimator may have no model yet."""

    def _note_people(self, X: Any, groups: Any) -> None:
        """After X was learned. Only under a public plan can a private share follow."""
        model = self._model
        if groups is not None or model.repeated_ids or not model.plan.is_public:
            return
        if repeats := repeats_in_frame(X):
            self._repeats = self._repeats + repeats if self._repeats else repeats
            if repeated := self._repeats.plainest:
                model.repeated_ids = repeated.column

    def _model_and_rows(self, X: Any) -> tuple[Wrapped, Rows]:
        model = self.model_
        return model, rows_under(model.plan, model.device, X)


def require_people_hidden(repeated_ids: str, sender: Sender) -> None:
    """Noise that is fitted to one row does not hide a person who has many."""
    require(
        not repeated_ids or sender.privacy is None or sender.is_experiment,
        f"column {repeated_ids!r} of X names some people more than once, and noise for one row would not hide them; "
        "give the rows with `groups=` and `rows_per_person=`, or protect only each row with `protect_rows=True`",
    )


Shares = SentSource | ModelHolder[Any] | Iterable[SentSource | ModelHolder[Any]]


def merge_given(plan: Plan, shares: Shares, take_out: Shares = (), onto: Any = None, **options: Any) -> Model:
    """Of shares and models as callers give them."""
    return merged_model(plan, _each_of(shares), take_out=_each_of(take_out), onto=_unwrapped(onto), **options)


def _each_of(given: Any) -> Iterable[Any]:
    sources = [given] if isinstance(given, Sent | ModelHolder) or files.is_source(given) else given
    require(isinstance(sources, Iterable), "merge takes a list of shares, or of their paths or bytes")
    return map(_unwrapped, sources)


def _unwrapped(given: Any) -> Any:
    return given.model_ if isinstance(given, ModelHolder) else given
