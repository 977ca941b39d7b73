"""The command for community detection."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedpca.cli.options import HomeFolder, OutFolder, Overwrite, Yes, with_options
from fedpca.cli.terminal import TerminalProgress, ask_consent
from fedpca.readers.graphs.options import GraphOptions
from fedpca.site.home import DEFAULT_HOME
from fedpca_common.communities.options import CommunityOptions

app = typer.Typer()


@app.command()
@with_options(CommunityOptions, GraphOptions)
def communities(
    graph: Annotated[
        Path,
        typer.Argument(
            help="An edge list as text, Parquet or Excel, or a GML, GraphML, GEXF, Pajek, METIS, "
            "DIMACS, .mtx or .npz file."
        ),
    ],
    out: OutFolder,
    remote: Annotated[
        bool, typer.Option("--remote", help="Send the edges to the enrolled coordinator.")
    ] = False,
    yes: Yes = False,
    overwrite: Overwrite = False,
    home: HomeFolder = DEFAULT_HOME,
    **options: Any,
) -> None:
    """Find the communities of a network. It works offline, unless you pass --remote.

    Example: fedpca communities edges.csv -k 2 --out communities
    """
    from fedpca.api import communities as detection
    from fedpca.output.folder import check_destination

    check_destination(out, overwrite=overwrite)
    result = detection.communities(
        graph,
        remote=remote,
        consent=lambda text: ask_consent(text, yes=yes),
        home=home,
        progress=TerminalProgress(),
        **options,
    )
    result.save(out, overwrite=overwrite)
    summary = result.summary
    sizes = ", ".join(f"{size:,}" for size in summary["sizes"][:12])
    print(
        f"{summary['n_nodes']:,} nodes and {summary['n_edges']:,} edges, by method "
        f"{summary['method']}. Communities: {result.k}{' (estimated)' * summary['k_estimated']}. "
        f"Sizes: {sizes}{', …' * (result.k > 12)}. Modularity: {result.modularity:.3f}."
    )
    for note in summary["notes"]:
        print(note)
    print(f"Wrote {out}.")
