"""The command that shows how a file is read."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedpca.cli.options import with_options
from fedpca.protocol.limits import SiteLimits
from fedpca.sources import ReadOptions
from fedpca_common.options import split_options
from fedpca_common.plan import StudyOptions

app = typer.Typer()


@app.command()
@with_options(ReadOptions, SiteLimits, StudyOptions)
def check(data: Annotated[Path, typer.Argument(help="This site's data.")], **options: Any) -> None:
    """Show how data is read, what could leave, and which limits it meets. It works offline.

    Example: fedpca check cohort.csv -k 5
    """
    from fedpca import inspection
    from fedpca.sources import open_dataset

    reading, limits, study = split_options(options, ReadOptions, SiteLimits, StudyOptions)
    print("\n".join(inspection.check(open_dataset(data, reading), study, limits)))
