"""`tallyfly flower`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

app = Typer(help="Federate over a network, with Flower.", rich_markup_mode=None)
RunFile = Annotated[Path, Argument(metavar="RUN.toml", help="The coordinator's settings.")]


@app.command()
def demo(
    folder: Annotated[Path | None, Argument(metavar="[FOLDER]", help="Keep the tables, settings and model.")] = None,
) -> None:
    """Federate three parties through a SuperLink and SuperNodes on this machine."""
    import tempfile

    import tallyfly as tf
    from tallyfly.cli import talk
    from tallyfly.engines import require_extra
    from tallyfly.engines.flower import launch
    from tallyfly.engines.flower.demo import write_demo

    require_extra("flower", "flwr")
    with talk.showing_notes(), tempfile.TemporaryDirectory(prefix="tallyfly-demo-") as temporary:
        folder = folder or Path(temporary)
        model = tf.load(launch.run(*write_demo(folder), talk.say), tf.WiSARDClassifier)
        X, y = tf.read_table(folder / "test.csv", model)
        talk.show(f"Accuracy on {len(X)} rows that no party has: {model.score(X, y):.3f}")


@app.command()
def run(
    settings: RunFile,
    nodes: Annotated[list[Path] | None, Argument(metavar="[NODE.toml]...", help="Nodes to start here.")] = None,
) -> None:
    """Coordinate: gather the nodes' shares, merge, refine if asked, and save a model."""
    from tallyfly.cli import talk
    from tallyfly.engines.flower import launch

    with talk.showing_notes():
        launch.run(settings, nodes or (), talk.say)


@app.command()
def node(
    settings: Annotated[Path, Argument(metavar="NODE.toml", help="What this party allows.")],
    check: Annotated[bool, Option("--check", help="Only check the settings and the table.")] = False,
) -> None:
    """Answer a coordinator on another host, until stopped."""
    from tallyfly.cli import talk
    from tallyfly.engines.flower import launch
    from tallyfly.engines.flower.node_config import NodeConfig
    from tallyfly.engines.flower.readiness import require_ready

    with talk.showing_notes():
        if check:
            require_ready(NodeConfig.load(settings))
            talk.say(f"{settings} is ready.")
        else:
            launch.serve(settings, talk.say)


@app.command("app")
def write_app(
    settings: RunFile, output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="A new folder.")]
) -> None:
    """Write the app for `flwr run`, on a SuperLink that you already have."""
    from tallyfly.cli import talk
    from tallyfly.engines.flower import bundle
    from tallyfly.engines.flower.run_config import RunConfig
    from tallyfly.errors import require

    RunConfig.load(settings)
    require(not output.is_dir() or not any(output.iterdir()), f"{output} is not empty; name a new folder")
    bundle.write_app(output, settings)
    talk.say(f"Wrote {output}: start it with flwr run.")
