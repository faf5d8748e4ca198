"""The plan: everything that parties agree on before they count."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from tallyfly.base import files, limits, records
from tallyfly.base.docstrings import documented
from tallyfly.base.records import Within
from tallyfly.encoders.base import Circuit
from tallyfly.encoders.fly import FlyCircuit, FlyEncoder
from tallyfly.encoders.no_cells import NoCells, NoCircuit
from tallyfly.encoders.tuples import TupleCircuit, TupleEncoder
from tallyfly.errors import InvalidFileError, require, require_at_most
from tallyfly.plans.additive.record import Additive
from tallyfly.plans.families import FAMILIES, FamilyName
from tallyfly.plans.fences import Bounds, Fences
from tallyfly.plans.new_classes import new_classes, settings_for
from tallyfly.plans.protection import Protection
from tallyfly.plans.readout import Kind, Readout
from tallyfly.plans.settings import Settings
from tallyfly.rows.column import Column, Columns, in_feature_order
from tallyfly.rows.labels import Label
from tallyfly.sums.layout import Layout
from tallyfly.sums.moment_payload import JointKind, JointLayout
from tallyfly.sums.payload import PayloadKind
from tallyfly.sums.tally_payload import TallyKind

if TYPE_CHECKING:
    from tallyfly.estimators.entry import AnyEstimator, Shares

Source = Literal["sample", "public sample", "bounds", "schema", "surveys"]
AnyEncoder = FlyEncoder | TupleEncoder | NoCells
AddedClasses = Annotated[tuple[Label, ...], Within(most=limits.MAX_CLASSES)]
FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What parties agree on before they count. It is immutable, and saved as readable JSON.

    Make one with `make_plan`, or open one with `load`.

    Attributes
    ----------
    family : str
        'wisard', 'fly', 'additive' or 'novelty'.
    source : str
        What it was made from.
    classes : tuple or None
        The classes, sorted; None for a novelty filter.
    added_classes : tuple
        Those of them that came by `with_classes`.
    columns : tuple or None
        The table's columns; None if it was made from arrays.
    protection
        Its `keyholders` and `parties`, as public keys, with `min_parties`, `privacy` and `max_total_rows`.
    encoder, readouts, additive
        The parameters, with 'auto' settled.

    Examples
    --------
    >>> import tallyfly as tf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([4, 2, 1, 0], [8, 5, 7, 3]), classes=[0, 1, 2])
    >>> north = plan.estimator().fit(X[::2], y[::2]).share("north", epsilon=None)
    >>> south = plan.estimator().fit(X[1::2], y[1::2]).share("south", epsilon=None)
    >>> plan.merge([north, south]).class_count_.tolist()
    [50, 50, 50]
    """

    family: FamilyName
    source: Source
    classes: tuple[Label, ...] | None  # None for novelty detection, which counts every row as one class
    readouts: tuple[Readout, ...]  # the suggested one first; the first of a kind that applies is used
    settings: dict[str, Any]  # the estimator's other parameters, where they are not the defaults
    label_column: Column | None = None  # where tables have the classes; a party may name another
    columns: Columns | None  # None if it was made from arrays
    encoder: AnyEncoder
    sized_for_epsilon: float | None = None  # the privacy that its sizes were chosen for, if any
    additive: Additive | None = None  # None: cells alone
    bounds: tuple[Bounds, ...] = ()  # each feature's, if it names no columns; they change no count
    protection: Protection = field(default_factory=Protection)
    added_classes: AddedClasses = ()

    def __post_init__(self) -> None:
        require(isinstance(self.encoder, FAMILIES[self.family].encoder_record), "the encoder is another family's")
        require((self.classes is not None) == self.classifies, "classifiers, and only they, have classes")
        if self.classes is not None:
            require_at_most(len(self.classes), limits.MAX_CLASSES, "the number of classes")
            require(len(set(map(type, self.classes))) == 1, "there must be classes, all of one type")
            in_order = all(a < b for a, b in pairwise(self.classes))  # type: ignore[operator]
            require(in_order, "the classes must be distinct and sorted")
        if self.added_classes:
            added = set(self.added_classes)
            among_classes = [label for label in self.classes or () if label in added]
            are_sound = records.encode(among_classes) == records.encode(self.added_classes)
            require(are_sound and len(among_classes) < self.n_classes, "the added classes must be some of its classes")
        if self.columns is not None:
            n = len(self.columns)
            ranks = {column.rank for column in self.columns}
            require(len({column.name for column in self.columns}) == n, "each column must have a name of its own")
            require(ranks in ({None}, set(range(n))), "each column must have a rank of its own")
            require(all(column.kind != "label" for column in self.columns), "a label cannot be a feature")
            n_features = sum(column.n_features for column in self.columns)
            require(n_features == self.encoder.n_features, "the columns must give the encoder's features")
        if self.bounds:
            require(
                not self.columns and len(self.bounds) == self.encoder.n_features, "its bounds are of other features"
            )
            require(all(low <= high for low, high in filter(None, self.bounds)), "its bounds must have the low first")
        if self.label_column is not None:
            meant = set(self.label_column.aliases.values())
            require(self.classes and meant <= set(map(str, self.classes)), "the label must stand for the classes")
        require(
            {r.kind for r in self.readouts if r.most_rows is None} == set(get_args(Kind)),
            "it needs a readout of each kind",
        )
        if self.additive:
            require(self.classifies, "only a classifier has an additive part")
            require(self.additive.terms.n_features == self.encoder.n_features, "its terms are of other features")
        require(self.additive or not self.protection.rounds, "private rounds need an additive part")
        require(self.additive or self.has_cells, "it needs cells or an additive part")
        _ = self.payload_kind  # refuses sums of absurd size
        owners = getattr(self.encoder, "owners", None)
        require(not owners or max(owners) < self.n_classes, "a RAM belongs to a class that the plan lacks")
        if self.protection.is_sealed:
            self.protection.bits_for(self.payload_kind, self.protection.privacy)  # refuses what cannot be sealed
        if self.protection.privacy:
            self.require_public()

    def require_public(self) -> None:
        """For tallyfly's own use."""
        require(
            self.is_public,
            f"this plan was made from {self.source} rows that were not declared public, so it reveals them whatever "
            "the noise; make the plan from bounds or a schema, or from a sample with `public=True`",
        )

    @property
    def classifies(self) -> bool:
        """Whether it is for a classifier, and not for a novelty filter."""
        return FAMILIES[self.family].classifies

    @property
    def has_cells(self) -> bool:
        """False for a plan that has only an additive part."""
        return FAMILIES[self.family].has_cells

    @property
    def model_settings(self) -> Settings:
        """For tallyfly's own use. The settings that a model under it starts with."""
        return Settings.from_file(self.family, self.settings)

    @cached_property
    def payload_kind(self) -> PayloadKind[Any]:
        """For tallyfly's own use. The kind of sums in its shares."""
        if self.additive is None:
            return TallyKind(self.layout)
        moments = self.additive.layout(self.n_classes)
        rounds = self.protection.rounds
        percent = 100 - rounds.percent if rounds else 100
        return JointKind(JointLayout(tally=self.layout, moments=moments, split=self.additive.split, percent=percent))

    @property
    def n_classes(self) -> int:
        """The number of classes; 1 for a novelty filter."""
        return len(self.classes) if self.classes else 1

    @property
    def n_moments(self) -> int:
        """How many numbers a share holds beside its tally."""
        return sum(self.additive.layout(self.n_classes).sizes.values()) if self.additive else 0

    @property
    def label(self) -> str | None:
        """The name of the column that holds the classes, if it is known."""
        return self.label_column.name if self.label_column else None

    @property
    def is_public(self) -> bool:
        """Whether it was made without looking at anyone's private rows."""
        return self.source in ("bounds", "schema", "public sample")

    @cached_property
    def fences(self) -> Fences | None:
        """For tallyfly's own use. None if it has no bounds."""
        if not any(self.bounds) and not any(column.bounds for column in self.columns or ()):
            return None
        return Fences(self.columns, self.bounds, are_declared=self.source in ("bounds", "schema"))

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two plans exactly when their counts can be added."""
        columns = self.columns and [column.identity for column in in_feature_order(self.columns)]
        aliases = self.label_column.aliases if self.label_column else {}
        counted: list[Any] = [self.family, self.classes, aliases, columns, self.encoder]
        if self.additive:
            counted += [self.additive.terms, self.additive.split]
        if self.protection:  # in full: a plan that read each party's table another way would tell them apart in a sum
            counted += [self.protection, self.columns, self.label_column]
        if self.protection and self.added_classes:  # keyholders go by the plan that it came from
            counted.append(self.added_classes)
        return records.digest(counted)[:32]

    @cached_property
    def circuit(self) -> Circuit:
        """For tallyfly's own use. The wiring drawn from the encoder."""
        if isinstance(self.encoder, NoCells):
            return NoCircuit()
        return FlyCircuit(self.encoder) if isinstance(self.encoder, FlyEncoder) else TupleCircuit(self.encoder)

    @cached_property
    def layout(self) -> Layout:
        """For tallyfly's own use. The shape of its tally."""
        encoder = self.encoder
        if isinstance(encoder, NoCells):
            return Layout(n_classes=self.n_classes, n_cells=1, n_partitions=1, cells_each=1)
        if isinstance(encoder, FlyEncoder):
            return Layout(
                n_classes=self.n_classes, n_cells=encoder.n_cells, n_partitions=1, cells_each=encoder.n_active
            )
        n_partitions = encoder.total_rams * encoder.depth
        return Layout(
            n_classes=self.n_classes,
            n_cells=encoder.width and encoder.width * n_partitions,
            n_partitions=n_partitions,
            cells_each=1,
            skips_zero=encoder.ignore_zero,
            by_class=encoder.owners is not None,
            one_bit=encoder.memory == "bloom",
            key_bits=0 if encoder.width else encoder.tuple_size,
        )

    @documented(classes="new classes")
    def with_classes(self, classes: Iterable[Label]) -> "Plan":
        """A plan with these classes too, under which this one's shares and models still merge.

        Classes that it has already change nothing, and nor does the order in which any are added.

        Returns
        -------
        Plan
            The wider plan.

        Examples
        --------
        >>> import tallyfly as tf
        >>> plan = tf.make_plan(tf.WiSARDClassifier(), bounds=([0, 0], [9, 9]), classes=["sit", "walk"])
        >>> plan.with_classes(["jog"]).classes
        ('jog', 'sit', 'walk')
        """
        require(self.classes, "a novelty filter has no classes to add to")
        added = new_classes(classes, self.classes or (), self.label_column)
        if not added:
            return self
        require(not self.layout.by_class, "this plan wires each class apart (`mapping=`), so a new one has no RAMs")
        return self._with_added([*self.added_classes, *added])

    @documented(classes="new classes")
    def with_only(self, classes: Iterable[Label]) -> "Plan":
        """For tallyfly's own use. As it was when only these of its added classes had been added."""
        given = set(classes)
        kept = tuple(label for label in self.added_classes if label in given)
        if kept == self.added_classes:
            return self
        if kept not in self._narrower:
            self._narrower[kept] = self._with_added(kept)
        return self._narrower[kept]

    @property
    def original(self) -> "Plan":
        """For tallyfly's own use. As it was made, with no class added. Ledgers count by it."""
        return self.with_only(())

    @cached_property
    def _narrower(self) -> dict[tuple[Label, ...], "Plan"]:
        return {}

    def _with_added(self, added: Iterable[Label]) -> "Plan":
        old = self.classes or ()
        added = tuple(sorted(added))
        classes = tuple(sorted(set(old).difference(self.added_classes).union(added)))
        settings = settings_for(self.model_settings, old, classes).for_file(classes)
        return replace(self, classes=classes, added_classes=added, settings=settings)

    def require_can_be_refined(self) -> None:
        """For tallyfly's own use."""
        require(self.has_cells, "refinement weighs cells, and a purely additive model has none")
        self.layout.memory.require_can_be_refined()

    @documented()
    def estimator(self, **params: Any) -> "AnyEstimator":
        """An unfitted estimator that counts under this plan.

        Returns
        -------
        WiSARDClassifier, FlyNNClassifier, AdditiveClassifier or FlyBloomFilter
            Of the plan's family.
        """
        from tallyfly.estimators import entry  # the package's one upward call, declared in pyproject.toml

        return entry.unfitted_estimator(self).set_params(**params)

    @documented()
    def merge(
        self,
        shares: "Shares",
        *,
        max_rows: int | None = None,
        allow_noisy: bool = False,
        allow_unusual: str | Iterable[str] = (),
        leave_out: str | Iterable[str] = (),
        take_out: "Shares" = (),
        onto: "AnyEstimator | files.Source | None" = None,
    ) -> "AnyEstimator":
        """Adds shares up to a fitted estimator.

        Each party counts once. It refuses a share that no honest party could have made, one table under two names, and
        a party whose noise drowns the rest; the `MergeError` has the `party`. It also audits each party beside the
        others: it warns of one that stands out, and refuses one whose labels or columns are blatantly wrong.
        Sealed shares need each keyholder's answer beside them, and several sums may be given at once.
        Merged models and updates may be among the shares, in any order: a repeat counts once, and a gap is refused.

        Returns
        -------
        WiSARDClassifier, FlyNNClassifier, AdditiveClassifier or FlyBloomFilter
            Without noise, the one that pooled rows would give.
        """
        from tallyfly.estimators import entry

        vetting = {"max_rows": max_rows, "allow_noisy": allow_noisy, "allow_unusual": allow_unusual}
        return entry.merged_estimator(self, shares, leave_out=leave_out, take_out=take_out, onto=onto, **vetting)

    def to_bytes(self) -> bytes:
        """The plan's file."""
        document = _PlanFile("tallyfly plan", FORMAT_VERSION, self.fingerprint, records.digest(self), self)
        text = records.encode(document, indent=1) + b"\n"
        return re.sub(rb"\[\n[-+\de.,\s]+\]", lambda numbers: b" ".join(numbers[0].split()), text)

    @documented()
    def save(self, path: files.Path) -> None:
        """Writes the plan, for `tallyfly.load`. Unless it is public, only its owner can read it."""
        files.write(path, self.to_bytes(), public=self.is_public)

    @classmethod
    @documented()
    def from_bytes(cls, data: bytes) -> "Plan":
        """For tallyfly's own use. See `tallyfly.load`."""
        require_at_most(len(data), limits.MAX_HEADER_BYTES, "its size in bytes")
        parsed = records.decode(data, dict[str, Any])
        require(parsed.get("format") == "tallyfly plan", "it is JSON, but not a tallyfly plan")
        files.require_version(records.conform(parsed.get("version"), int), FORMAT_VERSION)
        document = records.conform(parsed, _PlanFile)
        if (document.checksum, document.fingerprint) != (records.digest(document.plan), document.plan.fingerprint):
            raise InvalidFileError("its checksum does not match: it was edited or damaged; make the plan again")
        _ = document.plan.model_settings  # refuses those that no file may set
        return document.plan

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return records.fields_of(self)  # not what is derived from them

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Plan {self.fingerprint[:12]}: {self.family}, {self.encoder.n_features} features, from {self.source}>"


def require_plan(plan: Any) -> None:
    require(isinstance(plan, Plan), f"plan must come from make_plan or load, not be a {type(plan).__name__}")


@dataclass(frozen=True)
class _PlanFile:
    format: str
    version: int
    fingerprint: str
    checksum: str
    plan: Plan
