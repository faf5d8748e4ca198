"""Whether a private share would spend its epsilon on counts that the noise drowns, only for want of a smaller plan."""

import math

from tallyfly.plans.plan import Plan
from tallyfly.sums.privacy import Privacy, Sensitivity

SIZE_IT = (
    "make the plan with `epsilon=`, `delta=`, `expected_rows=` and `expected_parties=`, which size it for the noise"
)
FEWEST_LAPLACE_UNITS = 8  # in a plan that is sized for noise
FEWEST_GAUSSIAN_UNITS = 64
_FEWEST_CELLS_EACH = 8
_DROWNED = 0.25  # below this clarity, a plan is typically a tenth or more less accurate than a sized one
_WORTH_RESIZING = 2.0  # times the clarity


def drowning(plan: Plan, privacy: Privacy, n_rows: int) -> str | None:
    """Why noise would drown a party's `n_rows` under this plan, with the remedy; None if not, or if no plan helps."""
    layout = plan.layout
    if _is_sized_for(plan, privacy.epsilon):
        return None
    class_rows = n_rows / layout.n_classes
    clarity = _clarity(class_rows, privacy, layout.k, (layout.n_cells or 0) / layout.k)
    fewest_units = FEWEST_GAUSSIAN_UNITS if privacy.delta else FEWEST_LAPLACE_UNITS
    clarity_if_sized = _clarity(class_rows, privacy, fewest_units, _FEWEST_CELLS_EACH)
    if clarity >= _DROWNED or clarity_if_sized < max(_DROWNED, _WORTH_RESIZING * clarity):
        return None
    percent = plan.additive.split.cells if plan.additive else 100
    deviation = privacy.noise(layout.sensitivity.for_part(percent)).deviation
    return (
        f"at `epsilon={privacy.epsilon:g}`, each of this plan's {layout.n_cells:,} cells gets noise of about "
        f"±{deviation:,.0f}, which would drown the counts of {n_rows:,} rows; {SIZE_IT}"
    )


def _clarity(class_rows: float, privacy: Privacy, k: int, cells_each: float) -> float:
    """A typical count, in deviations of its noise. Rows crowd into about the root of the cells that a unit has."""
    return class_rows / math.sqrt(cells_each) / max(privacy.noise(Sensitivity.of_ones(k)).deviation, 1e-100)


def _is_sized_for(plan: Plan, epsilon: float) -> bool:
    if plan.sized_for_epsilon is not None:
        return epsilon >= plan.sized_for_epsilon
    # A plan from before that field shows that it was sized, though not for what, by its sharper bayes readout.
    n_units = plan.layout.k // getattr(plan.encoder, "depth", 1)
    sized_sharpness = (12 if plan.family == "wisard" else 8) / n_units
    return any(r.kind == "bayes" and math.isclose(r.sharpness, sized_sharpness) for r in plan.readouts)
