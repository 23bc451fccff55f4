"""A detection as two lines of a running log."""

from rich.text import Text

from wastewatch.cli.terminal import SEVERITY_STYLES, plain
from wastewatch.schemas.detection import Detection
from wastewatch.schemas.money import dollars


def detection_lines(detection: Detection) -> Text:
    where = "/".join(filter(None, [detection.project, detection.execution_id]))
    return Text.assemble(
        (f"{detection.updated_at:%Y-%m-%d %H:%M:%S}  ", "dim"),
        (f"{detection.severity:<8}", SEVERITY_STYLES[detection.severity]),
        f"  {detection.change:<9}  {dollars(detection.estimated_burn) if detection.estimated_burn else '-':>8}  ",
        (plain(detection.signature), "bold"),
        f"  {plain(where)}\n    {plain(detection.note)}",
    )
