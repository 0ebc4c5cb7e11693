"""Writing results into the docs, between `<!-- name -->` and `<!-- end -->`."""

import re
from pathlib import Path

import numpy as np
from scipy import stats

DOCS = Path(__file__).parents[1] / "docs"


def publish(name, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(f"\n{name}\n{table}", flush=True)
    for page in DOCS.glob("*.md"):
        text, found = re.subn(
            f"(?s)(<!-- {name} -->\n).*?(<!-- end -->)", lambda m: m[1] + table + m[2], page.read_text()
        )
        if found:
            page.write_text(text)


def interval(values, digits=2, sign="+"):
    """The mean of independent values, with its 95% confidence interval."""
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{np.mean(values):{sign}.{digits}f} ± {half:.{digits}f}"
