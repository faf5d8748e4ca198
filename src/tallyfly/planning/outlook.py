"""What an additive part is planned from."""

from dataclasses import dataclass
from functools import cached_property

from tallyfly.planning.design import USUAL_ROWS
from tallyfly.planning.hints import Hints
from tallyfly.planning.noise import NoiseLevel
from tallyfly.planning.summary import Summary
from tallyfly.plans.parameters import seed_from
from tallyfly.plans.settings import Settings
from tallyfly.sums.privacy import Privacy


@dataclass(frozen=True)
class Outlook:
    settings: Settings
    summary: Summary
    n_classes: int
    hints: Hints

    @cached_property
    def seed(self) -> int:
        return seed_from(self.settings["random_state"])

    @property
    def n_rows(self) -> int:
        return self.hints.expected_rows or self.summary.n_rows or USUAL_ROWS

    @property
    def privacy(self) -> Privacy | None:
        return Privacy(self.hints.epsilon, self.hints.delta) if self.hints.epsilon else None

    @property
    def has_laplace_noise(self) -> bool:
        return self.privacy is not None and not self.privacy.delta

    @property
    def n_parties(self) -> int:
        return self.hints.expected_parties or 1

    def noise_level(self, percent: int) -> NoiseLevel:
        """For sums that take this part of the privacy budget."""
        assert self.privacy
        return NoiseLevel(self.privacy, self.n_parties, self.n_rows / self.n_classes, percent)

    @property
    def is_required(self) -> bool:
        """Whether the caller asked for an additive part, and did not leave it to "auto"."""
        chosen = self.settings.chosen
        return not self.settings.family.has_cells or chosen.get("additive") is True or "signal_shape" in chosen
