"""A report's sentences, for a reader who is no statistician."""

import math
from collections.abc import Iterator

from tallyfly.judging.wording import names_in_words, rows_in_words
from tallyfly.reporting import Facts

_ENOUGH_EVENTS = 100


def counted(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _sent(facts: Facts, kind: str) -> list[tuple[str, Facts]]:
    return [(party["party"], party[kind]) for party in facts["parties"] if party[kind]]


def _names(parties: list[Facts]) -> str:
    return names_in_words([party["party"] for party in parties])


def _in_a_hundred(value: float, low: float, high: float) -> str:
    return f"{100 * value:.0f} (plausibly {100 * low:.0f} to {100 * high:.0f})"


def summary(facts: Facts) -> list[str]:
    model = facts["model"]
    n_sharers = len(_sent(facts, "share"))
    source = f"at {counted(n_sharers, 'site', 'sites')}, sent as counts" if n_sharers else "in one place"
    sentences = [f"This {model['kind']} learned from {rows_in_words(model['rows'], model['noisy'])} rows {source}."]
    performance = facts["performance"]
    if performance is None:
        return [*sentences, "No score files were given, so this report cannot say how well it predicts."]
    sites = counted(len(_sent(facts, "score_file")), "site", "sites")
    sentences.append(f"It was tested on {rows_in_words(performance['rows'], performance['noisy'])} rows at {sites}.")
    intervals = performance["intervals"]
    if model["positive"] is not None and intervals["sensitivity"] and intervals["specificity"]:
        caught = _in_a_hundred(performance["sensitivity"], *intervals["sensitivity"])
        low, high = intervals["specificity"]
        mistaken = _in_a_hundred(1 - performance["specificity"], 1 - high, 1 - low)
        sentences.append(
            f"Of every 100 whose {model['label'] or 'class'} was “{model['positive']}”, it flagged {caught}."
        )
        sentences.append(f"Of every 100 others, it wrongly flagged {mistaken}.")
    elif intervals["accuracy"]:
        right = _in_a_hundred(performance["accuracy"], *intervals["accuracy"])
        baseline = 100 * performance["majority_baseline"]
        sentences.append(f"It was right for {right} in 100; guessing the commonest class would be, for {baseline:.0f}.")
    return sentences


def privacy(facts: Facts) -> Iterator[str]:
    model = facts["model"]
    parties = facts["parties"]
    shares = _sent(facts, "share")
    if not shares:
        yield "The model was fitted directly on its rows. It holds exact counts of them, with no privacy."
    if model["keyholders"] and parties:
        yield (
            "Each site sealed its counts, so that only their sum could be read. Reading one site's would take all the "
            f"keyholders together: {names_in_words(model['keyholders'])}."
        )
    if model["signed"] and parties:
        yield "Every file was signed by a site that the plan lists."
    if protected := [party for party in parties if party["private"]]:
        yield _guarantee(protected)
    if exact := [party for party in parties if not party["private"]]:
        yield (
            f"Counts with too little noise to protect anyone, or none, came from {_names(exact)}. They are not "
            "anonymous: someone who has the files and a person's record could tell whether that person took part. "
            "Treat them, and what is made from them, as confidential."
        )
    if not model["plan_is_public"]:
        yield "The plan was made from real rows, and reveals each column's range and typical values."
    if model["calibration"] and not model["calibration"]["private"]:
        yield "The calibration was fitted on exact results, so the model is not private."
    elif model["plan_is_public"] and not model["private"] and {file["private"] for _, file in shares} == {True}:
        yield "Rows were added to the model, or taken out, after the merge and with no noise, so it is not private."
    if experiments := [party for party in parties if party["experiment"]]:
        yield (
            f"The files of {_names(experiments)} are marked as experiments: no ledger limited how often the same rows "
            "were released, so no guarantee should be claimed for them."
        )


def _guarantee(protected: list[Facts]) -> str:
    totals = [party["in_all"] for party in protected]
    epsilon = max(total["epsilon"] for total in totals)
    delta = max(total["delta"] for total in totals)
    is_by_person = all(total["rows_per_person"] for total in totals)
    unit = "person" if is_by_person else "row"
    exception = f", but for a chance of 1 in {1 / delta:,.0f}" if delta else ""
    caveat = "" if is_by_person else " A person with several rows is protected less."
    factor = math.exp(epsilon)
    return (
        f"Random noise was added to the counts of {_names(protected)} (differential privacy, ε at most {epsilon:g}). "
        f"Whether any one {unit} took part changes the chance of anything seen in those files by at most a factor of "
        f"{factor:,.1f}{exception}.{caveat} A person at two sites is protected less, and releases outside this "
        "study are not counted."
    )


def limits(facts: Facts) -> list[str]:
    found = list(_limits_of_testing(facts)) if facts["performance"] else ["The model has not been tested here."]
    if facts["model"]["noisy"]:
        found.append("Noise in the counts makes the rows, the missing values and the curves estimates.")
    if facts["model"]["forgotten_rows"]:
        found.append("Rows were forgotten after the merge, so the sites' rows are upper limits.")
    return [
        *found,
        "The model shows what goes together in these rows, and not what causes what.",
        "Each site's rows, split and privacy are as its files state them, and were not checked against its data.",
    ]


def _limits_of_testing(facts: Facts) -> Iterator[str]:
    performance = facts["performance"]
    model = facts["model"]
    both = [party for party in facts["parties"] if party["share"] and party["score_file"]]
    splits = [(name, file["split"] or {}) for name, file in _sent(facts, "score_file")]
    outsiders = [party["party"] for party in facts["parties"] if party["score_file"] and not party["share"]]
    if not _sent(facts, "share"):  # then anyone's rows may be those that it learned
        outsiders = []
    if whole := [name for name, split in splits if not split.get("fraction") and name not in outsiders]:
        yield (
            f"Nothing shows that the rows tested at {names_in_words(whole)} were kept out of training. If they "
            "were not, the figures are too good."
        )
    if both and not outsiders:
        yield "The model was tested only at sites that it learned from. It may do worse elsewhere, or in later years."
    if untested := [party["party"] for party in facts["parties"] if not party["score_file"]]:
        yield f"It was not tested at {names_in_words(untested)}."
    fewest = min(each["rows"] for each in performance["per_class"])
    if fewest < _ENOUGH_EVENTS:
        yield f"The rarest class has {rows_in_words(fewest, performance['noisy'])} tested rows: go by the intervals."
    if performance["scored_before_calibration"] and model["positive"] is None:
        yield "The figures are those of the model before it was calibrated. Its predicted classes are the same."
    elif performance["scored_before_calibration"]:
        yield (
            "The correction and the threshold were set after these rows were scored. If they were fitted on them, "
            "calibration and sensitivity look better here than they will on new rows; the ROC AUC does not."
        )
    elif model["calibration"] and model["calibration"]["rows"]:
        yield "If it was calibrated on the rows tested here, its calibration looks better than it will on new ones."
    for name, fault in (
        ("calibration_slope", "too extreme or too timid"),
        ("observed_over_expected", "too high or low"),
    ):
        interval = performance["intervals"].get(name)
        if interval and not interval[0] <= 1 <= interval[1]:
            yield f"Its probabilities are measurably {fault}. Calibrate it before they are read as risks."
    noise = " and the privacy noise" if performance["noisy"] else ""
    crowding = performance["rows_per_person"]
    rows = f"a person's rows, some {crowding:.3g}, to be alike" if crowding > 1 else "rows to be independent"
    yield (
        f"Intervals cover chance in the tested rows{noise}. They take {rows}, and do not cover differences between "
        "sites, or errors in the labels."
    )
