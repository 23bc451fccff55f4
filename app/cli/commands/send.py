import typer

from wastewatch.cli.inputs import Files, check_files, read_inputs
from wastewatch.cli.options import RUN, Config
from wastewatch.cli.terminal import out


def send(files: Files, config: Config = None) -> None:
    """Publish call logs to the calls topic.

    It returns once Kafka has acknowledged every event. Sending a file again counts nothing twice.
    """
    from wastewatch.jobs import sending
    from wastewatch.settings import load_settings

    check_files(files)
    settings = load_settings(config)
    sent = sending.send(read_inputs(files, settings), settings)
    out.print(f"Events sent to {settings.topics.calls}: {sent.events:,}. Lines rejected: {len(sent.rejected):,}.")
    if sent.rejected:
        raise typer.Exit(1)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=RUN)(send)
