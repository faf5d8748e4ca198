"""What each public parameter means. `help()` and docs/reference.md both come from this."""

from typing import NamedTuple


class Meaning(NamedTuple):
    type: str
    text: str
    name: str | None = None  # in signatures, where it is not the entry's key


_SIZE = "int or 'auto'"
_NAMES = "list of str"
_SOURCE = "path or bytes"

_ROWS = {
    "X": Meaning(
        "array, sparse matrix or data frame",
        "Rows by features: any numeric type and layout, a memory map, or a pandas or Polars frame, whose columns are "
        "matched by name. Under a plan with no names they must come in its order. NaN is a missing value.",
    ),
    "y": Meaning("array-like", "Each row's class: a string, an integer or a boolean."),
    "ignored y": Meaning("ignored", "The filter and FlyHash take it only for scikit-learn's sake.", "y"),
    "classes": Meaning("list", "Every class, where the rows at hand may lack some."),
    "groups": Meaning(
        "array-like",
        "Each row's person. Only each person's first `rows_per_person` rows are counted, and private shares then "
        "protect the person.",
    ),
    "rows_per_person": Meaning("int", "With `groups`, the most rows of one person: 1 unless given."),
    "sample_weight": Meaning("array-like", "Each row's weight in the accuracy."),
    "A": Meaning("matrix", "Real numbers, with no NaN."),
    "k": Meaning("int", "How many winners each row has."),
}
_EVERY_ESTIMATOR = {
    "plan": Meaning("Plan", "Count under this plan. An encoder's parameter that contradicts it is refused."),
    "random_state": Meaning("int, generator or None", "Seeds the wiring."),
    "n_jobs": Meaning("int", "Threads; None and -1 mean every core."),
    "device": Meaning("'cpu' or 'cuda'", "Where the kernels run. The results are the same."),
    "plain plan": Meaning("Plan", "The plan to count or merge under.", "plan"),
    "params": Meaning("dict", "Parameters of the estimator."),
}
_FLY = {
    "n_cells": Meaning(_SIZE, "The cells, each of which sums a few features."),
    "n_active": Meaning(_SIZE, "The cells that win, for each row."),
    "fan_in": Meaning(_SIZE, "The inputs to each cell."),
    "signed": Meaning(
        "bool, 'balanced' or 'auto'", "Whether some inputs are subtracted; 'balanced' subtracts half in every cell."
    ),
    "center": Meaning("'columns', 'rows' or None", "Which means are subtracted."),
    "scale": Meaning(
        "bool or 'auto'",
        "True divides by each feature's standard deviation. 'auto' does so unless the features share a unit, clips "
        "heavy tails, and weighs features by what they say of the class.",
    ),
    "offset": Meaning(
        "float or 'auto'",
        "The spread of a random constant in each cell, in standard deviations of an activation. It lets a row's length "
        "matter. For the filter, 'auto' also keeps some cells for rows twice as far from the centre, in any feature, "
        "as the plan's range.",
    ),
}
_WISARD = {
    "tuple_size": Meaning(_SIZE, "The bits in an address."),
    "resolution": Meaning(_SIZE, "The bits for each feature."),
    "thermometer": Meaning(
        "'distributive', 'linear' or None", "Thresholds at quantiles, or evenly spaced; None if X is bits."
    ),
    "n_rams": Meaning("int, 'auto' or None", "The tuples. None wires every bit exactly once, as published."),
    "image_shape": Meaning(
        "tuple", "(height, width) or (height, width, channels): tuples then read small windows, and slide over it."
    ),
    "signal_shape": Meaning("tuple", "(channels, steps), channel after channel: tuples then slide along the signal."),
    "mapping": Meaning(
        "list or dict",
        "The bit numbers of each tuple, or a dict with such a list for each class. A bit's number is feature × "
        "resolution + level.",
    ),
    "ignore_zero": Meaning("bool", "An address of 0 is not counted and does not vote."),
    "memory": Meaning("str", "'table', 'dict', 'count-min', 'counting-bloom' or 'bloom'."),
    "width": Meaning(_SIZE, "The cells for each probe of a RAM."),
    "depth": Meaning(_SIZE, "The probes of each RAM."),
    "fpr": Meaning("float or 'auto'", "A Bloom memory's false-positive rate, with `capacity` addresses in a RAM."),
    "capacity": Meaning(_SIZE, "The addresses in a RAM that a Bloom memory is sized for."),
}
_WITHOUT_REFIT = {
    "additive": Meaning(
        "bool or 'auto'",
        "Whether to keep moments too, and blend their additive part with the cells. 'auto' does, but not where a "
        "published rule is chosen (`mapping`, `memory`, `readout`, `decay`, `bleach`), a first `partial_fit` makes the "
        "plan, features pass 4,096, or a byte or privacy budget is better spent on cells.",
    ),
    "readout": Meaning(
        "'decay', 'bleach', 'bayes' or 'auto'",
        "How counts vote. Setting `decay` or `bleach` alone chooses that readout.",
    ),
    "decay": Meaning(
        "float or 'auto'",
        "γ, from 0 to below 1: what each count multiplies a cell's weight by. `novelty` uses it too. With recovery, "
        "'auto' is 0.5.",
    ),
    "bleach": Meaning("int, 'rising' or 'auto'", "The count that a cell needs to vote."),
    "class_prior": Meaning(
        "'uniform', 'empirical', list or dict", "A weight for each class. None is the plan's suggestion."
    ),
    "refine_rounds": Meaning(
        "int", "The most rounds of refinement in `fit`. On a refined model, 0 turns back to one file."
    ),
    "recovery": Meaning(
        "float",
        "What other cells regain with each row. Above 0, and with `center='columns'`, the filter also follows each "
        "column's centre and spread, so a stream may drift. It then cannot share or forget. A change applies to later "
        "rows.",
    ),
    "contamination": Meaning("float", "The fraction of ordinary rows that `predict` flags."),
}
_PLANNING = {
    "estimator": Meaning("classifier or FlyBloomFilter", "It gives the family, and any parameter that is not 'auto'."),
    "sample": Meaning("array, data frame or path", "A sample of rows. The plan holds statistics of it.", "X"),
    "public": Meaning("bool", "Declares that the sample's statistics may be published, which private shares need."),
    "bounds": Meaning("(lows, highs)", "Each feature's range, for a plan that needs no rows."),
    "schema": Meaning("path or dict", "Declared columns and classes; see docs/schema.md."),
    "surveys": Meaning("list", "The parties' surveys, or their paths or bytes."),
    "expected_rows": Meaning("int", "The rows of all parties together."),
    "expected_parties": Meaning("int", "The number of parties."),
    "planned epsilon": Meaning("float", "In `make_plan`, sizes the plan for shares with this ε.", "epsilon"),
    "max_share_bytes": Meaning("int", "Sizes the plan so that each party's share fits."),
}
_TABLES = {
    "table": Meaning("path or data frame", "A table; see docs/tables.md.", "source"),
    "surveyed": Meaning("path, data frame or array", "The rows to survey.", "X"),
    "plan to read by": Meaning("Plan, model or path", "It says which columns are read, and how.", "plan"),
    "label": Meaning("str", "The column that holds the classes."),
    "ignore": Meaning(_NAMES, "Columns to leave out."),
    "keep": Meaning(_NAMES, "Columns to use though they look like identifiers."),
    "categorical": Meaning(_NAMES, "Columns whose numbers are categories."),
    "allow_unknown": Meaning(_NAMES, "Columns whose values may be mostly unknown to the plan."),
    "reading": Meaning(
        "dict",
        "`encoding`, `separator`, `sheet`, `decimal`, `date_order` and `missing`, as in docs/tables.md. A private "
        "share needs `infer=False`, the default under a plan that was sized for one.",
    ),
}
_SHARING = {
    "party": Meaning("str", "The party's name. Letter case, spaces, dashes and underscores do not tell parties apart."),
    "epsilon": Meaning("float or None", "The ε of differential privacy, at most 20. None sends exact counts."),
    "delta": Meaning("float", "Its δ: 0 gives Laplace noise, and more gives Gaussian. A party may spend 0.001 in all."),
    "version": Meaning(
        "int", "In a merge, a higher version replaces the party's lower one. An update takes the next by default."
    ),
    "since": Meaning(
        "Share, SealedShare or list",
        "The party's last share or update, or its path or bytes: only the rows learned after it are sent. If the model "
        "does not remember a clear one, give all the party's files so far.",
    ),
    "only_new": Meaning(
        "bool", "With `since`, declares that the model was fitted on just the rows that came after it."
    ),
    "new_people": Meaning(
        "bool", "Declares that no one in a private update was in the files that it follows, so that their ε do not add."
    ),
    "take_out": Meaning(
        "list", "Clear shares and updates that were merged before, to subtract; or their paths or bytes."
    ),
    "onto": Meaning(
        "estimator, path or bytes",
        "A model that you merged yourself, to add to. Under a plan that lists its parties, a saved one must come here.",
    ),
    "model so far": Meaning(
        "estimator",
        "For `Envelopes.of`, the model that the sum will be added to, which each update must follow.",
        "onto",
    ),
    "new classes": Meaning(
        "list", "For `with_classes`, the classes to add, of the type of those that it has.", "classes"
    ),
    "ledger": Meaning(
        "Ledger or False",
        "Where spending is recorded: the usual ledger unless given. False declares an experiment, which has no limits.",
    ),
    "budget": Meaning("float", "The total ε that the party allows itself. A second release needs it."),
    "allow_outside": Meaning("str, int or list", "Columns to send though most of their values are outside the bounds."),
    "allow_unusual": Meaning("str or list of str", "Parties to accept, however they stand out in the audit."),
    "leave_out": Meaning("str or list of str", "Parties whose shares are passed over. None may be inside a sum."),
    "protect_rows": Meaning("bool", "Protect each row, though a column of X shows that people have several."),
    "allow_noisy": Meaning("bool", "Go ahead though noise would drown the counts."),
    "options": Meaning("dict", "Any options of `Plan.merge`."),
    "shares": Meaning(
        "list",
        "Shares, updates, keyholders' answers and merged models, or their paths or bytes. Few are in memory at once.",
    ),
    "max_rows": Meaning("int", "Refuse a party that claims more rows; if they are sealed, a sum that has more."),
    "model": Meaning("classifier", "A fitted or merged model, with no private share in it."),
    "parties": Meaning(
        "list of (X, y) or (X, y, groups)",
        "Each party's rows: together, exactly those in the tally. With `groups`, people are held out, not rows.",
    ),
    "rounds": Meaning("int", "The rounds of messages."),
}
_SEALING = {
    "keyholders": Meaning(
        "list of PublicKey",
        "Two or more, or their paths. Shares are then sealed: the plan fixes `epsilon` and `delta`, and is sized for "
        "the keyholders' noise, whatever the number of parties.",
    ),
    "party keys": Meaning(
        "list of PublicKey",
        "In `make_plan`, each share must be signed by the one that has its party's name.",
        "parties",
    ),
    "min_parties": Meaning(
        "int", "The fewest parties in a sum: 1 by default, but all of those listed if it is sealed with no noise."
    ),
    "planned rows_per_person": Meaning(
        "int", "In a sealed plan, the noise hides a person with so many rows, and not only a row.", "rows_per_person"
    ),
    "max_total_rows": Meaning(
        "int", "The most rows in one sealed sum, which sets the modulus: 100 × `expected_rows`, or else a billion."
    ),
    "trust": Meaning(
        "PublicKey",
        "A keyholder that the party trusts, or its path, or several. A sealed plan needs it, and a plan without that "
        "keyholder is refused. With no noise, name also the parties whose keys it has confirmed.",
    ),
    "key": Meaning("Key", "The party's secret key, or its path, to sign with."),
    "key name": Meaning("str", "Its owner's: a keyholder's name, or exactly the name of a party.", "name"),
    "key path": Meaning("path", "For a secret key, a file that does not exist yet.", "path"),
    "key file": Meaning(_SOURCE, "For `Key.load`, a secret key's file.", "source"),
    "passphrase": Meaning("str", "Locks the key's file. To open one, `$TALLYFLY_PASSPHRASE` stands in for it."),
    "keyholder ledger": Meaning("path", "For `Key.load`, where the key's ledger has been moved to.", "ledger"),
    "sealed plan": Meaning("Plan", "The plan that the parties count under.", "plan"),
    "sealed shares": Meaning(
        "list", "Sealed shares or `Envelopes`, or their paths or bytes. One is in memory at a time.", "shares"
    ),
    "rows by party": Meaning("dict", "In `federate`, each party's name and its (X, y), or (X, y, groups).", "parties"),
    "secret keyholders": Meaning(
        "list of Key", "In `federate`, the secret keys of the plan's keyholders.", "keyholders"
    ),
}
_JUDGING = {
    "judged model": Meaning("classifier", "The model that was scored.", "model"),
    "judged groups": Meaning(
        "array-like",
        "In `evaluate`, each row's person. Intervals then allow for a person's rows being alike.",
        "groups",
    ),
    "scores": Meaning("list", "Score files and keyholders' answers, or their paths or bytes."),
    "by": Meaning("str or array-like", "Divides the rows into groups: a data frame's column, or each row's value."),
    "by_values": Meaning("list", "The groups wanted; other rows go together. A private score file needs fixed groups."),
    "by_cuts": Meaning("list of float", "Divides one of the plan's numbers into bands at these values."),
    "positive": Meaning("class", "Of two classes, the one that is the event: as calibrated, or else the second."),
    "sensitivity": Meaning("float", "Sets the highest threshold that catches this part of the positive class."),
    "title": Meaning("str", "The study's name, at the head of its report."),
    "report path": Meaning("path", "For `report`, an HTML page to write or, ending in .json, its facts.", "path"),
    "threshold": Meaning("float", "The positive class is predicted above this probability, once corrected."),
}
_EXPORTING = {
    "header path": Meaning("path", "For `export`, the C header to write.", "path"),
    "header name": Meaning(
        "str", "What every name in the header starts with, so that two models can be in one program.", "name"
    ),
    "max_bytes": Meaning("int", "Prune and round the model, so that its tables and code fit in so much flash."),
    "cost X": Meaning("array or data frame", "Rows on which to measure what exporting cost. They change nothing.", "X"),
    "cost y": Meaning("array-like", "Their classes, if you have them.", "y"),
}
_FILES = {
    "path": Meaning("path", "The file to write. It appears only when it is complete."),
    "ledger path": Meaning("path", "The ledger's file: `$TALLYFLY_LEDGER`, else ~/.tallyfly/ledger.json.", "path"),
    "source": Meaning(_SOURCE, "One of tallyfly's files."),
    "kind": Meaning("type", "The class that the file must hold, such as `Plan`."),
    "data": Meaning("bytes", "The file's content."),
}
_DASK = {  # docs/dask.md is their reference
    "fitted model": Meaning("estimator", "A fitted classifier or, where it has this method, a filter.", "model"),
    "lazy rows": Meaning(
        "Dask array or data frame",
        "The rows. If the plan has categories, a frame is read once now, to refuse a column that is mostly unknown.",
        "X",
    ),
    "client": Meaning(
        "distributed.Client", "Where that reading is done. By default the current client, or else Dask's threads."
    ),
}
_INTERNAL = {
    "payload kind": Meaning("PayloadKind", "The kind and shape of the sums."),
    "sums": Meaning("object", "Sums of that kind."),
    "fingerprint": Meaning("str", "A plan's fingerprint."),
    "contributions": Meaning("tuple", "Each party's part."),
    "added_classes": Meaning("tuple", "Those that the plan has gained."),
    "state": Meaning("str", "The name of all that a party had sent by some version."),
    "opened": Meaning("Container", "A file whose checksum has been verified."),
    "plain model": Meaning("Model", "The model to wrap."),
    "wanted": Meaning("Release", "The party, plan, version, privacy and counts."),
    "signer": Meaning("Signer", "A key's two halves."),
    "draw": Meaning("callable", "Makes the share, if none is stored."),
}

SECTIONS = {
    "Rows": _ROWS,
    "Every estimator": _EVERY_ESTIMATOR,
    "The fly's encoder": _FLY,
    "WiSARD's encoder": _WISARD,
    "Changed by `set_params`, with no refit": _WITHOUT_REFIT,
    "Planning": _PLANNING,
    "Tables": _TABLES,
    "Sharing": _SHARING,
    "Signing and sealing": _SEALING,
    "Judging": _JUDGING,
    "Exporting": _EXPORTING,
    "Files": _FILES,
}
GLOSSARY = {name: meaning for section in (*SECTIONS.values(), _DASK, _INTERNAL) for name, meaning in section.items()}
