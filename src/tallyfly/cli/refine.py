"""`tallyfly refine`."""

from typing import Annotated

from typer import Option

from tallyfly.cli import options as o
from tallyfly.errors import InvalidValueError, require

_USUAL_ROUNDS = 15


def refine(
    model_file: o.ModelFile,
    folder: o.Folder,
    output: o.Output,
    rounds: Annotated[
        int | None, Option(min=1, max=1000, metavar="N", help="The most rounds; by default the plan's, or else 15.")
    ] = None,
    once: o.Once = False,
    timeout: o.Timeout = None,
) -> None:
    """Coordinate rounds of refinement among a merged model's parties, through a folder."""
    from tallyfly.cli import steps, talk
    from tallyfly.engines.folder.coordinator import Coordinator
    from tallyfly.engines.folder.place import Place
    from tallyfly.model.classifier import Classifier
    from tallyfly.plans.rounds import agreed_rounds

    with talk.showing_notes():
        state = output.with_name(output.name + ".state")
        steps.check_output(output, [model_file])
        steps.check_output(state, [model_file])
        model = steps.open_file(model_file, "model")
        if not isinstance(model, Classifier):
            raise InvalidValueError("a novelty model cannot be refined")
        agreed = agreed_rounds(model.plan)
        if model.plan.protection.rounds:
            require(
                rounds in (None, agreed), f"this plan's epsilon is shared among {agreed} rounds; leave out --rounds"
            )
        place = Place(folder, talk.relay)
        Coordinator(place, model, rounds or agreed or _USUAL_ROUNDS, output, state).run(once, timeout)
