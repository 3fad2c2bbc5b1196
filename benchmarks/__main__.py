"""``python -m benchmarks speed`` times the library; ``python -m benchmarks study`` simulates."""

from dataclasses import asdict
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType

import click
import pandas as pd
from threadpoolctl import threadpool_limits

from analysis_lib.core.paths import BOOK

from . import speed, studies
from .harness import describe_machine

SAVE = click.option("--save", is_flag=True, help="Store the result for the book to show.")


def list_modules(package: ModuleType) -> list[str]:
    return [module.name for module in iter_modules(package.__path__) if module.name[0] != "_"]


def store_table(table: pd.DataFrame, name: str) -> None:
    table.to_csv(BOOK / "results" / f"{name}.csv", index=False, float_format="%.6g")


@click.group()
def main() -> None:
    """Run the benchmarks."""


@main.command("speed")
@click.argument("topics", nargs=-1, type=click.Choice(list_modules(speed)))
@SAVE
def run_speed(topics: tuple[str, ...], save: bool) -> None:
    """Time the TOPICS, or all of them, beside the peers that are installed."""
    for topic in topics or list_modules(speed):
        module, rows = import_module(f"{speed.__name__}.{topic}"), []
        with threadpool_limits(1):
            for t in module.measure_timings():
                click.echo(
                    f"{t.verdict:12} {t.job}: {t.ours:.3g} s, {t.megabytes:.0f} MB; {t.peer}: "
                    f"{t.theirs:.3g} s; ratio {t.ratio:.3g}, target {t.target:.3g}"
                )
                rows.append(asdict(t) | {"ratio": t.ratio, "verdict": t.verdict})
        if save:
            store_table(pd.DataFrame(rows).assign(machine=describe_machine()), f"speed_{topic}")


@main.command("study")
@click.argument("names", nargs=-1, type=click.Choice(list_modules(studies)))
@click.option("--workers", default=1, show_default=True)
@SAVE
def run_study(names: tuple[str, ...], workers: int, save: bool) -> None:
    """Run the simulation studies with these NAMES, or all of them."""
    for name in names or list_modules(studies):
        table = import_module(f"{studies.__name__}.{name}").study(workers)
        click.echo(table.to_string(index=False, max_rows=120))
        if save:
            store_table(table, name)


if __name__ == "__main__":
    main()
