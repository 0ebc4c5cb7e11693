"""Writing results into the docs, between `<!-- name -->` and `<!-- end -->`."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy import stats

DOCS = Path(__file__).parents[1] / "docs"


def publish(name, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(f"\n{name}\n{table}", flush=True)
    with _located(name) as (page, found):
        page.write_text(found.string[: found.start(1)] + table + found.string[found.end(1) :])


def published(name):
    """The rows of a table in the docs, each by its columns' headings."""
    with _located(name) as (_, found):
        header, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in found[1].splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def figure(value, digits=2):
    """Rounded to that many significant digits, with no exponent."""
    return f"{float(f'{value:.{digits}g}'):g}"


def interval(values, digits=2, sign="+"):
    """The mean of independent values, with its 95% confidence interval."""
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{np.mean(values):{sign}.{digits}f} ± {half:.{digits}f}"


@contextmanager
def _located(name):
    """A table's page and its match there. The docs are locked meanwhile, so that benchmarks can run side by side."""
    import fcntl  # not on Windows, where the tests import this module too

    lock = os.open(DOCS, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
            if found := re.search(f"(?s)<!-- {name} -->\n(.*?)<!-- end -->", page.read_text()):
                yield page, found
                return
        raise LookupError(f"no page has a table named {name}")
    finally:
        os.close(lock)
